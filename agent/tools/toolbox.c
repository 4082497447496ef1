#include "agent/tools/tool.h"
#include "clients/c/interrupt.h"
#include "clients/c/json_file.h"

static const struct tool *const tools[] = {&glob_search_tool, &grep_search_tool, &upload_file_tool,
                                           &run_python_code_tool, &download_file_tool};

static json_t *parameter_schema(const struct tool_parameter *parameter)
{
    json_t *schema =
        json_pack("{s:s,s:s}", "type", "string", "description", parameter->description);
    scoped_json *choices = json_array();

    for (const char *const *choice = parameter->choices; *choice; choice++)
        json_array_append_new(choices, json_string(*choice));
    if (json_array_size(choices) > 0)
        json_object_set(schema, "enum", choices);
    return schema;
}

json_t *toolbox_declarations(void)
{
    json_t *declarations = json_array();

    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        json_t *properties = json_object(), *required = json_array();
        for (const struct tool_parameter *each = tools[i]->parameters; each->name; each++) {
            json_object_set_new(properties, each->name, parameter_schema(each));
            if (each->is_required)
                json_array_append_new(required, json_string(each->name));
        }
        json_array_append_new(declarations,
                              json_pack("{s:s,s:s,s:{s:s,s:o,s:o}}", "name", tools[i]->name,
                                        "description", tools[i]->description, "parameters", "type",
                                        "object", "properties", properties, "required", required));
    }
    return declarations;
}

static const struct tool *tool_find(const char *name, struct error *err)
{
    scoped_text names = {0};

    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (equal(tools[i]->name, name))
            return tools[i];
        text_format(&names, "%s%s", i ? ", " : "", tools[i]->name);
    }
    error_set(err, ERR_NOT_FOUND, "there is no tool \"%.80s\"; use one of %s", name, names.bytes);
    return NULL;
}

static bool parameter_check(const struct tool_parameter *parameter, const json_t *value,
                            struct error *err)
{
    const char *text = json_string_value(value);
    scoped_text choices = {0};

    if (!parameter->is_required && (!value || json_is_null(value)))
        return true;
    if (!text || strlen(text) != json_string_length(value))
        return error_set(err, ERR_INVALID, "give the argument \"%s\" as a string: %s",
                         parameter->name, parameter->description);
    for (const char *const *choice = parameter->choices; *choice; choice++) {
        if (equal(*choice, text))
            return true;
        text_format(&choices, "%s%s", choices.length ? ", " : "", *choice);
    }
    return choices.length == 0 ||
           error_set(err, ERR_INVALID, "\"%s\" must be one of %s", parameter->name, choices.bytes);
}

static bool toolbox_run(const struct toolbox *toolbox, const json_t *call,
                        struct tool_result *result, struct error *err)
{
    const struct tool *tool = tool_find(json_get_text(call, "name", ""), err);
    const json_t *arguments = json_object_get(call, "arguments");
    const char *problem = json_get_text(call, "problem", NULL);

    if (!tool)
        return false;
    if (problem)
        return error_set(err, ERR_INVALID,
                         "the arguments were not a valid JSON object (%s); call the tool again",
                         problem);
    for (const struct tool_parameter *each = tool->parameters; each->name; each++) {
        if (!parameter_check(each, json_object_get(arguments, each->name), err))
            return false;
    }
    result->lacks_sandbox = tool->needs_sandbox && !workspace_ready(toolbox->workspace, err);
    return !result->lacks_sandbox && tool->run(toolbox, arguments, result, err);
}

static json_t *tool_message(const json_t *call, const char *text, bool failed)
{
    json_t *message =
        json_pack("{s:s,s:s,s:s,s:b}", "role", "tool", "id", json_get_text(call, "id", ""), "name",
                  json_get_text(call, "name", ""), "failed", failed);

    json_set_text(message, "text", text);
    return message;
}

json_t *toolbox_decline(const json_t *call, const char *why)
{
    return tool_message(call, why, true);
}

json_t *toolbox_answer(const struct toolbox *toolbox, const json_t *call, bool *can_go_on,
                       struct error *err)
{
    struct tool_result result = {.details = json_object()};

    observe(toolbox->observer, on_call, json_get_text(call, "name", ""),
            json_object_get(call, "arguments"));
    if (!toolbox_run(toolbox, call, &result, err)) {
        const char *why = interrupt_pending() ? "interrupted by the user" : err->text;
        result.failed = true;
        text_end_line(&result.text);
        text_format(&result.text, "Error: %s", why);
        text_end_line(&result.summary);
        text_add(&result.summary, why);
    }
    observe(toolbox->observer, on_result,
            text_string(result.summary.length ? &result.summary : &result.text), result.failed);

    json_t *message = tool_message(call, text_string(&result.text), result.failed);
    *can_go_on = !result.lacks_sandbox;
    json_object_update(message, result.details);
    json_decref(result.details);
    text_release(&result.text);
    text_release(&result.summary);
    return message;
}
