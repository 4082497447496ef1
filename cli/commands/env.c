#include "cli/command.h"
#include "cli/terminal.h"

static void print_export(const char *name, const char *value)
{
    scoped_text quoted = {0};

    for (; *value; value++) {
        if (*value == '\'')
            text_add(&quoted, "'\\''");
        else
            text_add_bytes(&quoted, value, 1);
    }
    terminal_print(stdout, STYLE_PLAIN, "export %s='%s'\n", name, text_string(&quoted));
}

static bool env(struct invocation *call, struct error *err)
{
    const struct credentials *credentials = &call->client->credentials;
    const char *key = credentials->key;

    if (!key)
        return error_set(err, ERR_UNAUTHORIZED,
                         "no key was found; set PADDOCK_API_KEY, or run `agentctl login %s`",
                         credentials->url);
    bool has_prefix = starts_with(key, "pdk_") || starts_with(key, "e2b_");
    scoped_free char *e2b_key = xasprintf("e2b_%s", key + (has_prefix ? strlen("pdk_") : 0));

    print_export("E2B_API_URL", credentials->url);
    print_export("E2B_SANDBOX_URL", credentials->url);
    print_export("E2B_API_KEY", e2b_key);
    print_export("PADDOCK_URL", credentials->url);
    print_export("PADDOCK_API_KEY", key);
    return true;
}

const struct command env_command = {
    .name = "env",
    .summary = "Print the variables that point the E2B SDKs and other clients at Paddock",
    .example = "eval \"$(agentctl env)\"",
    .uses_daemon = true,
    .run = env,
};
