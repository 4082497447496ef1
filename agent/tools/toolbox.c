#include "agent/tools/tool.h"
#include "clients/c/arena_text.h"
#include "clients/c/interrupt.h"

static const struct tool *const tools[] = {&glob_search_tool,     &grep_search_tool,
                                           &upload_file_tool,     &describe_file_tool,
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

static bool toolbox_run(const struct toolbox *toolbox, const struct tool_request *request,
                        struct tool_result *result, struct error *err)
{
    const struct tool *tool = tool_find(request->name, err);
    const json_t *arguments = request->arguments;

    if (!tool)
        return false;
    if (request->problem)
        return error_set(err, ERR_INVALID,
                         "the arguments were not a valid JSON object (%s); call the tool again",
                         request->problem);
    for (const struct tool_parameter *each = tool->parameters; each->name; each++) {
        if (!parameter_check(each, json_object_get(arguments, each->name), err))
            return false;
    }
    result->lacks_sandbox = tool->needs_sandbox && !workspace_ready(toolbox->workspace, err);
    return !result->lacks_sandbox && tool->run(toolbox, arguments, result, err);
}

struct tool_answer toolbox_answer(const struct toolbox *toolbox, const struct tool_request *request,
                                  struct arena *arena, struct error *err)
{
    struct tool_result result = {.arena = arena};

    observe(toolbox->observer, on_call, request->name, request->arguments);
    if (!toolbox_run(toolbox, request, &result, err)) {
        const char *why = interrupt_pending() ? "interrupted by the user" : err->text;
        result.failed = true;
        text_end_line(&result.text);
        text_format(&result.text, "Error: %s", why);
        text_end_line(&result.summary);
        text_add(&result.summary, why);
    }
    observe(toolbox->observer, on_result,
            text_string(result.summary.length ? &result.summary : &result.text), result.failed);

    struct tool_answer answer = {.text = arena_text(arena, text_string(&result.text)),
                                 .failed = result.failed,
                                 .lacks_sandbox = result.lacks_sandbox,
                                 .products = result.products};
    text_release(&result.text);
    text_release(&result.summary);
    return answer;
}
