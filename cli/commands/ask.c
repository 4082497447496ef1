#include "cli/analysis.h"

enum { MAX_WORDS = 10000 };

static char *question_of(const struct invocation *call, struct error *err)
{
    struct text words = {0};

    if (call->operand_count == 1 && equal(call->operands[0], "-"))
        return operand_read_text("-", err);
    for (int i = 0; i < call->operand_count; i++)
        text_format(&words, "%s%s", i ? " " : "", call->operands[i]);
    return text_take(&words);
}

static bool ask(struct invocation *call, struct error *err)
{
    scoped_free char *question = question_of(call, err);
    scoped_analysis analysis = {0};

    if (!question)
        return false;
    if (!question[strspn(question, " \t\r\n")])
        return error_set(err, ERR_INVALID, "the question is empty");
    return analysis_begin(&analysis, call, err) && analysis_ask(&analysis, question, err);
}

const struct command ask_command = {
    .name = "ask",
    .operands = "(QUESTION | -)",
    .summary = "Answer a question about a file, or a folder of them",
    .details = "A model finds the files, analyses them with Python in a sandbox, and answers. "
               "The steps go to standard error and the answer to standard output; charts are saved "
               "under images/. File names, samples, output and charts are sent to the model's "
               "server. Set GEMINI_API_KEY, OPENAI_API_KEY or ANTHROPIC_API_KEY, here or in .env.",
    .example = "agentctl ask --data examples/data \"Which region grew most? Draw a chart.\"",
    .least_operands = 1,
    .most_operands = MAX_WORDS,
    .uses_daemon = true,
    .options = {ANALYSIS_OPTIONS,
                {"json", NULL, "Print the answer and every step as JSON", OPTION_FLAG, 0}},
    .run = ask,
};
