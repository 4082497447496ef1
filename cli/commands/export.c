#include "cli/command.h"
#include "cli/export_file.h"

static bool export_thread(struct invocation *call, struct error *err)
{
    const char *format = option_text(call, "format"), *out = option_text(call, "out");
    bool is_interactive = option_flag(call, "interactive");
    scoped_thread *thread = thread_read(call->operands[0], err);

    if (!thread)
        return false;
    scoped_free char *usual = xasprintf("%s.%s", thread->name,
                                        equal(format, "html") || is_interactive ? "html" : "ipynb");
    return export_file(thread, out ? out : usual, format, is_interactive, err);
}

const struct command export_command = {
    .name = "export",
    .operands = "THREAD",
    .summary = "Write a thread as a Jupyter notebook or an HTML report",
    .details = "The notebook runs again on copies of the inputs. The report is one file that loads "
               "nothing. It prints the path that it wrote, and never replaces a file.",
    .example = "agentctl export quarterly --out report.html",
    .least_operands = 1,
    .most_operands = 1,
    .options = {{"format", "FORMAT", "ipynb or html (default: as --out ends, else ipynb)",
                 OPTION_TEXT, 'f'},
                {"interactive", NULL, "Write a report whose script draws the Plotly figures",
                 OPTION_FLAG, 0},
                {"out", "FILE", "Where to write, or - (default: THREAD.FORMAT)", OPTION_TEXT, 'o'}},
    .run = export_thread,
};
