#include "cli/export_file.h"

#include "agent/core/export.h"
#include "cli/terminal.h"
#include "common/paths.h"

char *export_document(const struct thread *thread, const char *format, bool is_interactive,
                      struct error *err)
{
    if (equal(format, "html"))
        return export_report(thread, is_interactive, err);
    if (!equal(format, "ipynb") && !equal(format, "notebook"))
        error_set(err, ERR_INVALID, "cannot export as \"%s\"; choose html or ipynb", format);
    else if (is_interactive)
        error_set(err, ERR_INVALID, "--interactive is for a report; a notebook has its figures");
    else
        return export_notebook(thread);
    return NULL;
}

bool export_file(const struct thread *thread, const char *path, const char *format,
                 bool is_interactive, struct error *err)
{
    const char *dot = strrchr(path, '.');

    if (!format)
        format = dot ? dot + 1 : is_interactive ? "html" : "ipynb";
    scoped_free char *document = export_document(thread, format, is_interactive, err);
    if (!document)
        return false;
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
