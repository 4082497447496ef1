#include "common/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/json.h"
#include "common/units.h"

enum { LONGEST_VALUE = 1024 };

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static enum log_level least_level = LOG_LEVEL_INFO;

bool log_set_level(const char *name)
{
    for (size_t level = 0; level < COUNT_OF(level_names); level++) {
        if (equal(name, level_names[level])) {
            least_level = (enum log_level)level;
            return true;
        }
    }
    return false;
}

static void write_value(FILE *line, const char *value)
{
    size_t length = strnlen(value, LONGEST_VALUE);
    bool plain = length > 0;

    for (size_t i = 0; plain && i < length; i++)
        plain = value[i] > ' ' && value[i] < 0x7F && !strchr("\"=\\", value[i]);
    if (plain) {
        fwrite(value, 1, length, line);
        return;
    }
    scoped_json *quoted = json_text(value, length);
    json_dumpf(quoted, line, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
}

void log_event(enum log_level level, const char *event, ...)
{
    scoped_free char *text = NULL;
    size_t length = 0;
    FILE *line = level >= least_level ? open_memstream(&text, &length) : NULL;
    va_list args;

    if (!line)
        return;
    fprintf(line, "time=%s level=%s event=%s", time_text(wall_ms()).text, level_names[level],
            event);
    va_start(args, event);
    for (const char *key = va_arg(args, const char *); key; key = va_arg(args, const char *)) {
        const char *value = va_arg(args, const char *);
        if (value) {
            fprintf(line, " %s=", key);
            write_value(line, value);
        }
    }
    va_end(args);
    fputc('\n', line);
    fclose(line);
    fwrite(text, 1, length, stderr); /* at once, so that threads' lines never mix */
}
