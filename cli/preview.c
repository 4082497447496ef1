#include "cli/preview.h"

#include "cli/terminal.h"
#include "clients/c/remote.h"
#include "common/units.h"

static json_t *previews_ask(struct client *client, const char *method, const json_t *session,
                            const json_t *body, struct error *err)
{
    const char *id = json_get_text(session, "id", "");
    json_t *reply = remote_request(client, method, id, "previews", body, err);

    if (reply || err->kind != ERR_NOT_FOUND)
        return reply;
    struct error ignored;
    scoped_session_facts *facts = remote_inspect(client, id, &ignored);
    if (facts && !json_object_get(facts->document, "network"))
        error_set(err, ERR_UNSUPPORTED, "the daemon at %s is too old for previews; upgrade it",
                  client->credentials.url);
    return NULL;
}

json_t *preview_create(struct client *client, const json_t *session,
                       const struct preview_wish *wish, struct error *err)
{
    int64_t port;

    if (!integer_parse(wish->port, 1, UINT16_MAX, &port)) {
        error_set(err, ERR_INVALID, "PORT must be a number from 1 to 65535, not \"%s\"",
                  wish->port);
        return NULL;
    }
    scoped_json *request = JSON_OBJECT_OF({
        {"port", json_integer(port)},
        {"public", json_boolean(wish->is_public)},
        {"ttl_s", wish->ttl_s ? json_integer(wish->ttl_s) : NULL},
    });
    return previews_ask(client, "POST", session, request, err);
}

bool preview_revoke_all(struct client *client, const json_t *session, struct error *err)
{
    scoped_json *reply = previews_ask(client, "DELETE", session, NULL, err);

    return reply != NULL;
}

void preview_print(const json_t *preview)
{
    terminal_print(stdout, STYLE_PLAIN, "%s\n", json_get_text(preview, "url", ""));
    fflush(stdout);
    terminal_print(stderr, STYLE_DIM, "%s until %.19sZ.\n",
                   json_get_flag(preview, "public") ? "It is public, and needs no credential,"
                                                    : "The URL holds its credential, and works",
                   json_get_text(preview, "expires_at", ""));
}
