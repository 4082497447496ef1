/* MCP messages from a local client, answered by the daemon's /mcp. The relay holds the sandbox and
 * names it in each call, so its client never sees a handle. It adds the tools that need the user's
 * own disk. Every function that returns JSON returns a new reply message. */
#pragma once

#include "agent/tools/tool.h"

struct relay {
    struct workspace workspace;
    struct toolbox toolbox; /* a folder that is NULL turns its tools off */
};

/* Everything is borrowed. `session` is a name, or NULL. `data_folder` is a real path. Only
 * relay_call() uses `client`. */
void relay_init(struct relay *relay, struct client *client, const char *policy, const char *session,
                const char *data_folder, const char *out_folder);

/* Frees the sandbox, unless it has a name. */
void relay_close(struct relay *relay);

/* For tools/call, one at a time. An interrupt stops it, and its cell. A failure always has isError.
 */
json_t *relay_call(struct relay *relay, json_t *request);

/* For any other request. With a client of its own, it may run beside relay_call(). */
json_t *relay_forward(const struct relay *relay, struct client *client, json_t *request);

/* `request` may be NULL. */
json_t *relay_error(const json_t *request, int code, const char *message);
