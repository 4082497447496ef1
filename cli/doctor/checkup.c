#include "cli/doctor/checkup.h"

#include <stdarg.h>

#include "cli/prose.h"
#include "cli/terminal.h"

void checkup_report(struct checkup *checkup, const char *check, enum verdict verdict,
                    const char *fmt, ...)
{
    static const struct {
        const char *status;
        enum style style;
    } verdicts[] = {[VERDICT_OK] = {"ok", STYLE_GOOD},
                    [VERDICT_NOTE] = {"note", STYLE_WARN},
                    [VERDICT_FAILED] = {"failed", STYLE_BAD}};
    char message[1024];
    va_list args;

    va_start(args, fmt);
    vsnprintf(message, sizeof message, fmt, args);
    va_end(args);
    checkup->has_failed |= verdict == VERDICT_FAILED;
    json_array_append_new(checkup->findings, json_pack("{s:s,s:s,s:o}", "check", check, "status",
                                                       verdicts[verdict].status, "message",
                                                       json_text(message, strlen(message))));
    if (checkup->is_silent)
        return;

    scoped_free char *line = terminal_fit(message, INT32_MAX);
    scoped_free char *first =
        xasprintf("%s%-7s%s %-13s", terminal_style(stdout, verdicts[verdict].style),
                  verdicts[verdict].status, terminal_style(stdout, STYLE_PLAIN), check);
    scoped_free char *rest = xasprintf("%*s", terminal_width(first, strlen(first)), "");
    scoped_text wrapped = {0};

    prose_wrap(&wrapped, line, first, rest,
               isatty(STDOUT_FILENO) ? terminal_columns(stdout) - 1 : INT32_MAX);
    status_clear();
    fputs(wrapped.bytes, stdout);
    fflush(stdout);
}
