#include "cli/help.h"

static bool explain_command(const struct invocation *call, struct error *err)
{
    int used;
    const struct command *command = command_find(call->operands, call->operand_count, &used, err);

    if (command)
        help_for_command(command);
    return command != NULL;
}

static bool help(struct invocation *call, struct error *err)
{
    if (option_flag(call, "man"))
        help_manual();
    else if (option_flag(call, "bash-completion"))
        help_bash_completion();
    else if (call->operand_count == 0)
        help_overview();
    else
        return explain_command(call, err);
    return true;
}

const struct command help_command = {
    .name = "help",
    .operands = "[COMMAND]",
    .summary = "Explain a command",
    .most_operands = 2,
    /* For packaging; with no help text they stay out of sight. */
    .options = {{"man", NULL, NULL, OPTION_FLAG, 0},
                {"bash-completion", NULL, NULL, OPTION_FLAG, 0}},
    .run = help,
};
