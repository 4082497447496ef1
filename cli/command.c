#include "cli/command.h"

#include <getopt.h>

#include "common/paths.h"
#include "common/spelling.h"
#include "common/units.h"

enum { MAX_COMMANDS = 64, FIRST_LONG_OPTION = 256 };

static size_t group_length(const struct command *command)
{
    return strcspn(command->name, " ");
}

bool command_shares_group(const struct command *command, const struct command *other)
{
    return group_length(command) == group_length(other) &&
           strncmp(command->name, other->name, group_length(command)) == 0;
}

const struct command *command_find(char **words, int count, int *used, struct error *err)
{
    bool has_verb = count > 1 && words[1][0] != '-';
    scoped_free char *both = xasprintf("%s %s", words[0], has_verb ? words[1] : "");
    scoped_free char *group = xasprintf("%s ", words[0]);
    const char *names[MAX_COMMANDS + 1] = {0};
    bool is_group = false;

    for (size_t i = 0; commands[i] && i < MAX_COMMANDS; i++) {
        const char *name = commands[i]->name;
        is_group = is_group || starts_with(name, group);
        *used = equal(name, both) ? 2 : 1;
        if (equal(name, both) || equal(name, words[0]) || (is_group && !has_verb))
            return commands[i];
    }
    const char *typed = is_group ? both : words[0];
    scoped_json *groups = json_array();
    for (size_t i = 0, listed = 0; commands[i] && i < MAX_COMMANDS; i++) {
        const char *name = commands[i]->name;
        json_array_append_new(groups, json_stringn(name, group_length(commands[i])));
        if (!is_group || starts_with(name, group))
            names[listed++] = is_group ? name : json_string_value(json_array_get(groups, i));
    }
    error_set(err, ERR_INVALID, "there is no command \"%s\" (see agentctl --help); %s", typed,
              spelling_advice(typed, names).text);
    return NULL;
}

static bool invocation_take(struct invocation *call, const struct option_spec *spec,
                            const char *value, struct error *err)
{
    int64_t count;

    if (spec->kind == OPTION_FLAG) {
        json_object_set_new(call->options, spec->name, json_true());
    } else if (!utf8_is_valid(value, strlen(value))) {
        return error_set(err, ERR_INVALID, "the value of --%s is not UTF-8 text", spec->name);
    } else if (spec->kind == OPTION_TEXT) {
        json_object_set_new(call->options, spec->name, json_string(value));
    } else if (spec->kind == OPTION_LIST) {
        if (!option_list(call, spec->name))
            json_object_set_new(call->options, spec->name, json_array());
        json_array_append_new(json_object_get(call->options, spec->name), json_string(value));
    } else if (integer_parse(value, 1, INT32_MAX, &count)) {
        json_object_set_new(call->options, spec->name, json_integer(count));
    } else {
        return error_set(err, ERR_INVALID, "--%s takes a whole number from 1 to %d, not \"%s\"",
                         spec->name, INT32_MAX, value);
    }
    return true;
}

static bool refuse_option(const struct command *command, const char *typed, struct error *err)
{
    const char *names[MAX_OPTIONS + 1] = {"help"};

    for (size_t i = 0; command->options[i].name; i++)
        names[i + 1] = command->options[i].name;
    return error_set(err, ERR_INVALID, "%s does not take %s (see agentctl %s --help); %s",
                     command->name, typed, command->name, spelling_flag_advice(typed, names).text);
}

static bool invocation_check_operands(const struct invocation *call, struct error *err)
{
    const struct command *command = call->command;

    if (call->operand_count < command->least_operands)
        return error_set(err, ERR_INVALID, "%s needs %s; see agentctl %s --help", command->name,
                         command->operands, command->name);
    if (call->operand_count > command->most_operands)
        return error_set(err, ERR_INVALID, "%s does not expect \"%s\"; see agentctl %s --help",
                         command->name, call->operands[command->most_operands], command->name);
    return true;
}

bool invocation_parse(struct invocation *call, int argc, char **argv, struct error *err)
{
    const struct option_spec *specs = call->command->options;
    struct option longs[MAX_OPTIONS + 1] = {{"help", no_argument, NULL, 'h'}};
    scoped_text letters = {0};

    text_add(&letters, ":h");
    for (int i = 0; specs[i].name; i++) {
        bool is_flag = specs[i].kind == OPTION_FLAG;
        longs[i + 1] =
            (struct option){specs[i].name, is_flag ? no_argument : required_argument, NULL,
                            specs[i].letter ? specs[i].letter : FIRST_LONG_OPTION + i};
        if (specs[i].letter)
            text_format(&letters, "%c%s", specs[i].letter, is_flag ? "" : ":");
    }
    for (;;) {
        int found = getopt_long(argc, argv, letters.bytes, longs, NULL);
        if (found == -1)
            break;
        if (found == 'h')
            return json_object_set_new(call->options, "help", json_true()) == 0;
        if (found == ':')
            return error_set(err, ERR_INVALID, "%s needs a value", argv[optind - 1]);
        if (found == '?') {
            char letter[] = {'-', (char)optopt, '\0'};
            bool is_long = starts_with(argv[optind - 1], "--") || optopt == 0;
            return refuse_option(call->command, is_long ? argv[optind - 1] : letter, err);
        }
        size_t i = 0;
        while (longs[i + 1].val != found)
            i++;
        if (!invocation_take(call, &specs[i], optarg, err))
            return false;
    }
    call->operands = argv + optind;
    call->operand_count = argc - optind;
    return invocation_check_operands(call, err);
}

const char *option_text(const struct invocation *call, const char *name)
{
    return json_get_text(call->options, name, NULL);
}

bool option_flag(const struct invocation *call, const char *name)
{
    return json_get_flag(call->options, name);
}

int64_t option_count(const struct invocation *call, const char *name, int64_t fallback)
{
    return json_get_integer(call->options, name, fallback);
}

const json_t *option_list(const struct invocation *call, const char *name)
{
    return json_object_get(call->options, name);
}

bool option_seconds(const struct invocation *call, const char *name, int64_t *seconds,
                    struct error *err)
{
    const char *text = option_text(call, name);
    int64_t ms = 0;

    if (!text)
        return true;
    if (!duration_parse(text, &ms) || ms < 1000)
        return error_set(err, ERR_INVALID, "--%s takes a time such as 12h or 90d, not \"%s\"", name,
                         text);
    *seconds = ms / 1000;
    return true;
}

/* Not by way of /dev/stdin, which cannot be opened if it is a socket. */
static void read_standard_input(struct text *text)
{
    char bytes[4096];

    while (text->length <= 16 * MIB && !feof(stdin) && !ferror(stdin))
        text_add_bytes(text, bytes, fread(bytes, 1, sizeof bytes, stdin));
}

char *operand_read_text(const char *path, struct error *err)
{
    scoped_text text = {0};

    if (equal(path, "-")) {
        read_standard_input(&text);
    } else {
        text.bytes = path_read(path, 16 * MIB, &text.length, err);
        if (!text.bytes)
            return NULL;
    }
    const char *string = text_string(&text);
    if (text.length <= 16 * MIB && strlen(string) == text.length &&
        utf8_is_valid(string, text.length))
        return xstrdup(string + utf8_mark_size(string, strlen(string)));
    error_set(err, ERR_INVALID, "%s must be UTF-8 text of at most 16 MiB",
              equal(path, "-") ? "standard input" : path);
    return NULL;
}
