#include "cli/help.h"

#include "cli/prose.h"
#include "cli/terminal.h"

#define PURPOSE "analyse data, run Python in a sandbox, and look after a Paddock daemon"

enum { HELP_COLUMNS = 96, LABEL_WIDTH = 29 };

struct entry {
    const char *label, *text;
};

static const struct entry variables[] = {
    {"PADDOCK_URL", "The daemon (default: the stored login's, else " DEFAULT_DAEMON_URL ")"},
    {"PADDOCK_API_KEY", "Its key (default: the stored login's, else a local admin.key)"},
    {"PADDOCK_CA_FILE", "The authority that signed its certificate"},
    {"PADDOCK_MODEL", "The agent's model, as PROVIDER:NAME"},
    {"NO_COLOR", "Turns colour off"},
};

static const struct entry exit_statuses[] = {
    {"0", "Success"},
    {"1", "The code raised an error, or a check failed"},
    {"2", "Bad input"},
    {"3", "The key or the request was refused"},
    {"4", "Not found, ended or in use"},
    {"5", "A limit or a quota was reached"},
    {"6", "The daemon, its engine or the model is unavailable"},
    {"124, 137, 139", "The code timed out, ran out of memory, or crashed"},
    {"130", "Interrupted"},
};

static void print_wrapped(const char *label, int indent, const char *text)
{
    scoped_free char *first = xasprintf("%-*s", indent, label);
    scoped_free char *rest = xasprintf("%*s", indent, "");
    scoped_text out = {0};

    prose_wrap(&out, text, first, rest, MIN(terminal_columns(stdout) - 1, HELP_COLUMNS));
    fputs(out.bytes, stdout);
}

static void print_entry(const char *label, const char *text)
{
    scoped_free char *indented = xasprintf("  %s  ", label);

    print_wrapped(indented, LABEL_WIDTH, text);
}

static void print_heading(const char *heading)
{
    terminal_print(stdout, STYLE_BOLD, "\n%s\n", heading);
}

static char *option_label(const struct option_spec *option)
{
    struct text label = {0};

    if (option->letter)
        text_format(&label, "-%c, ", option->letter);
    text_format(&label, "--%s", option->name);
    if (option->value)
        text_format(&label, " %s", option->value);
    return text_take(&label);
}

static char *command_synopsis(const struct command *command)
{
    return xasprintf("agentctl %s%s%s%s", command->name,
                     command->options[0].help ? " [OPTIONS]" : "", command->operands ? " " : "",
                     command->operands ? command->operands : "");
}

void help_overview(void)
{
    puts("agentctl: " PURPOSE "\n\nUsage: agentctl COMMAND [OPTIONS]");
    print_heading("Commands");
    for (size_t i = 0; commands[i]; i++)
        print_entry(commands[i]->name, commands[i]->summary);
    print_heading("Environment");
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        print_entry(variables[i].label, variables[i].text);
    puts("\n`agentctl COMMAND --help` gives a command's options, and --version the version.");
}

void help_for_command(const struct command *command)
{
    scoped_free char *synopsis = command_synopsis(command);
    const char *related = "Related commands";

    printf("Usage: %s\n\n%s.\n", synopsis, command->summary);
    if (command->details)
        print_wrapped("", 0, command->details);
    if (command->options[0].help)
        print_heading("Options");
    for (const struct option_spec *option = command->options; option->help; option++) {
        scoped_free char *label = option_label(option);
        print_entry(label, option->help);
    }
    if (command->example) {
        print_heading("Example");
        printf("  %s\n", command->example);
    }
    for (size_t i = 0; commands[i]; i++) {
        if (commands[i] == command || !command_shares_group(commands[i], command))
            continue;
        if (related)
            print_heading(related);
        related = NULL;
        print_entry(commands[i]->name, commands[i]->summary);
    }
}

/* One line of roff text, after an optional request. */
static void roff(const char *request, const char *text)
{
    printf("%s\\&", request);
    for (; *text; text++) {
        if (*text == '-' || *text == '\\')
            fputs(*text == '-' ? "\\-" : "\\e", stdout);
        else if (*text == '\'' || *text == '"')
            fputs(*text == '"' ? "\\(dq" : "\\(aq", stdout);
        else
            putchar(*text);
    }
    putchar('\n');
}

static void roff_entry(const char *label, const char *text)
{
    roff(".TP\n.B ", label);
    roff("", text);
}

void help_manual(void)
{
    puts(".TH AGENTCTL 1 \"\" \"Paddock " PADDOCK_VERSION "\" \"Paddock Manual\"\n"
         ".SH NAME\nagentctl \\- " PURPOSE "\n"
         ".SH SYNOPSIS\n.B agentctl\n.I COMMAND\n.RI [ OPTIONS ]\n.SH COMMANDS");
    for (size_t i = 0; commands[i]; i++) {
        scoped_free char *synopsis = command_synopsis(commands[i]);
        scoped_free char *summary = xasprintf("%s.", commands[i]->summary);
        roff(".SS ", synopsis);
        roff("", summary);
        if (commands[i]->details)
            roff("", commands[i]->details);
        for (const struct option_spec *option = commands[i]->options; option->help; option++) {
            scoped_free char *label = option_label(option);
            roff_entry(label, option->help);
        }
        if (commands[i]->example)
            roff(".PP\nExample:\n.B ", commands[i]->example);
    }
    puts(".SH ENVIRONMENT");
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        roff_entry(variables[i].label, variables[i].text);
    puts(".SH EXIT STATUS");
    for (size_t i = 0; i < COUNT_OF(exit_statuses); i++)
        roff_entry(exit_statuses[i].label, exit_statuses[i].text);
    puts(".SH SEE ALSO\n.BR paddockd (8)");
}

/* A branch of the `case` that chooses the words to offer after this command. */
static void complete_command(const struct command *command, bool leads_group)
{
    int group = (int)strcspn(command->name, " ");

    printf("    \"%s \"*", command->name);
    if (leads_group && command->name[group])
        printf(" | \"%.*s -\"*", group, command->name);
    fputs(") options='--help", stdout);
    for (const struct option_spec *option = command->options; option->help; option++)
        printf(" --%s", option->name);
    puts("' ;;");
}

static void complete_verbs(size_t first)
{
    int group = (int)strcspn(commands[first]->name, " ");

    printf("        %.*s) words='", group, commands[first]->name);
    for (size_t i = first; commands[i] && command_shares_group(commands[i], commands[first]); i++)
        fputs(commands[i]->name + group, stdout);
    puts("' ;;");
}

static bool leads_group(size_t i)
{
    return i == 0 || !command_shares_group(commands[i], commands[i - 1]);
}

void help_bash_completion(void)
{
    puts("# bash completion for agentctl, written by `agentctl help --bash-completion`.\n"
         "_agentctl() {\n"
         "    local current=${COMP_WORDS[COMP_CWORD]} words='' options='--help --version'\n"
         "    case \"${COMP_WORDS[*]:1} \" in");
    for (size_t i = 0; commands[i]; i++)
        complete_command(commands[i], leads_group(i));
    fputs("    esac\n"
          "    if [[ $current == -* ]]; then\n"
          "        words=$options\n"
          "    elif ((COMP_CWORD == 1)); then\n"
          "        words='",
          stdout);
    for (size_t i = 0; commands[i]; i++) {
        if (leads_group(i))
            printf(" %.*s", (int)strcspn(commands[i]->name, " "), commands[i]->name);
    }
    puts("'\n    elif ((COMP_CWORD == 2)); then\n        case ${COMP_WORDS[1]} in");
    for (size_t i = 0; commands[i]; i++) {
        if (leads_group(i) && strchr(commands[i]->name, ' '))
            complete_verbs(i);
    }
    puts("        esac\n"
         "    fi\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
         "}\n"
         "complete -o default -F _agentctl agentctl");
}
