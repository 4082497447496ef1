#include "cli/help.h"

static bool help(struct invocation *call, struct error *err)
{
    const struct command *command = NULL;
    int used;

    if (option_flag(call, "man"))
        help_manual();
    else if (option_flag(call, "bash-completion"))
        help_bash_completion();
    else if (call->operand_count == 0)
        help_overview();
    else if ((command = command_find(call->operands, call->operand_count, &used, err)))
        help_for_command(command);
    else
        return false;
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
