#include <errno.h>
#include <fcntl.h>
#include <sodium.h>

#include "cli/help.h"
#include "cli/terminal.h"
#include "clients/c/interrupt.h"

static const enum exit_code exit_codes[] = {
    [ERR_INVALID] = EXIT_BAD_INPUT,     [ERR_UNAUTHORIZED] = EXIT_REFUSED,
    [ERR_FORBIDDEN] = EXIT_REFUSED,     [ERR_NOT_FOUND] = EXIT_MISSING,
    [ERR_CONFLICT] = EXIT_MISSING,      [ERR_ENDED] = EXIT_MISSING,
    [ERR_TOO_LARGE] = EXIT_LIMIT,       [ERR_LIMIT] = EXIT_LIMIT,
    [ERR_UNSUPPORTED] = EXIT_BAD_INPUT, [ERR_UNAVAILABLE] = EXIT_UNAVAILABLE,
    [ERR_INTERNAL] = EXIT_UNAVAILABLE,
};

static bool dispatch(struct invocation *call, int argc, char **argv, struct error *err)
{
    int used;

    if (argc < 2 || equal(argv[1], "--help") || equal(argv[1], "-h")) {
        help_overview();
        return true;
    }
    if (equal(argv[1], "--version"))
        return puts("agentctl " PADDOCK_VERSION) >= 0;
    call->command = command_find(argv + 1, argc - 1, &used, err);
    if (!call->command || !invocation_parse(call, argc - used, argv + used, err))
        return false;
    if (option_flag(call, "help")) {
        help_for_command(call->command);
        return true;
    }
    if (call->command->uses_daemon) {
        call->client = client_open(err);
        if (!call->client)
            return false;
        call->client->on_outage = terminal_notice;
    }
    return call->command->run(call, err);
}

/* Or the first file that we open would pass for a closed standard stream. */
static void standard_streams_ensure(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd)
            abort();
    }
}

int main(int argc, char **argv)
{
    struct invocation call = {.options = json_object()};
    struct error err = {.kind = ERR_INTERNAL, .text = "cannot start libsodium"};

    standard_streams_ensure();
    bool succeeded = sodium_init() >= 0 && dispatch(&call, argc, argv, &err);

    status_clear();
    client_release(&call.client);
    json_decref(call.options);
    if (!succeeded && interrupt_pending())
        return EXIT_INTERRUPTED;
    if (succeeded && (fflush(stdout) != 0 || ferror(stdout)) && !interrupt_pending())
        succeeded =
            error_set(&err, ERR_UNAVAILABLE, "cannot write the output: %s", strerror(errno));
    if (succeeded)
        return call.exit_code;
    terminal_print(stderr, STYLE_BAD, "agentctl: ");
    terminal_print(stderr, STYLE_PLAIN, "%s\n", err.text);
    return exit_codes[err.kind];
}
