#include <termios.h>

#include "cli/command.h"
#include "cli/terminal.h"
#include "clients/c/interrupt.h"
#include "clients/c/url.h"

/* A key is never an argument, which other users and the shell's history could see. */
static bool login_read_key(struct credentials *credentials, struct error *err)
{
    const char *variable = getenv("PADDOCK_API_KEY");
    struct termios usual, hidden;
    char line[512] = "";

    if (tcgetattr(STDIN_FILENO, &usual) != 0) {
        if (!fgets(line, sizeof line, stdin) && variable)
            return credentials_set_key(credentials, variable, "PADDOCK_API_KEY", err);
        return credentials_set_key(credentials, line, "standard input", err);
    }
    interrupt_catch(); /* so that Ctrl-C leaves the echo on */
    hidden = usual;
    hidden.c_lflag &= ~(tcflag_t)ECHO;
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &hidden);
    fputs("Key: ", stderr);
    bool was_typed = fgets(line, sizeof line, stdin) != NULL;
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual);
    fputc('\n', stderr);
    return credentials_set_key(credentials, was_typed ? line : "", "what you typed", err);
}

static bool login(struct invocation *call, struct error *err)
{
    const char *given = call->operands[0], *ca_file = option_text(call, "ca");
    scoped_credentials credentials = {.url = url_base(given, err),
                                      .ca_file = ca_file ? xstrdup(ca_file) : NULL};

    if (!credentials.url)
        return false;
    if (!starts_with(credentials.url, "https:") && !url_is_loopback(credentials.url)) {
        if (!strstr(given, "://"))
            return error_set(err, ERR_INVALID, "say how to reach it: https://%s", given);
        terminal_notice("This URL is not https, so the key and your data will travel unencrypted.");
    }
    if (!login_read_key(&credentials, err))
        return false;

    scoped_client *client = client_new(&credentials);
    scoped_json *caller = client_get(client, "/api/v1/whoami", err);
    if (!caller || !credentials_store(&client->credentials, err))
        return false;
    terminal_print(stdout, STYLE_PLAIN, "Logged in to %s as tenant %s%s.\n",
                   client->credentials.url, json_get_text(caller, "tenant", ""),
                   json_get_flag(caller, "admin") ? ", with admin rights" : "");
    if (getenv("PADDOCK_URL") || getenv("PADDOCK_API_KEY"))
        terminal_notice(
            "PADDOCK_URL and PADDOCK_API_KEY come before this login while they are set.");
    return true;
}

const struct command login_command = {
    .name = "login",
    .operands = "URL",
    .summary = "Check a key with a daemon, and store both for later commands",
    .details = "It asks for the key, or reads it from standard input.",
    .example = "agentctl login https://paddock.example.com:7410 --ca team-ca.pem",
    .least_operands = 1,
    .most_operands = 1,
    .options = {{"ca", "FILE", "Trust this certificate authority for the daemon", OPTION_TEXT, 0}},
    .run = login,
};
