#include "cli/export_file.h"

#include "agent/core/export.h"
#include "cli/terminal.h"
#include "common/paths.h"

bool export_file(const struct thread *thread, const char *path, const char *format,
                 struct error *err)
{
    const char *dot = strrchr(path, '.');

    if (!format)
        format = dot ? dot + 1 : "ipynb";
    bool is_notebook = equal(format, "ipynb") || equal(format, "notebook");
    if (!is_notebook && !equal(format, "html"))
        return error_set(err, ERR_INVALID, "cannot export as \"%s\"; choose html or ipynb", format);

    scoped_free char *document = is_notebook ? export_notebook(thread) : export_report(thread);
    if (equal(path, "-")) {
        terminal_relay(stdout, document, strlen(document));
        return true;
    }
    scoped_free char *destination = save_reserve(path, err);
    if (!destination || !path_write(destination, document, strlen(document), 0644, err))
        return false;
    terminal_print(stdout, STYLE_PLAIN, "%s\n", destination);
    return true;
}
