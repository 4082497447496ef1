/* Files, in the forms that Open WebUI reads. */
#include <strings.h>

#include "manager/api/model_text.h"
#include "manager/api/open_webui/open_webui.h"

json_t *webui_entry(const struct file_entry *entry)
{
    return JSON_OBJECT_OF({
        {"name", json_string(entry->name)},
        {"path", json_string(entry->path)},
        {"type", json_string(entry->final_type == FILE_FOLDER ? "directory" : "file")},
        {"size", json_integer(entry->size)},
        {"modified", json_real((double)entry->modified_ms / 1000)},
    });
}

json_t *webui_written(const struct file_entry *entry)
{
    return json_pack("{s:s,s:I}", "path", entry->path, "size", (json_int_t)entry->size);
}

const char *webui_media_type(const char *path)
{
    static const char *const types[][2] = {
        {".png", "image/png"},       {".jpg", "image/jpeg"},  {".jpeg", "image/jpeg"},
        {".gif", "image/gif"},       {".webp", "image/webp"}, {".svg", "image/svg+xml"},
        {".pdf", "application/pdf"}, {".html", "text/html"},  {".htm", "text/html"},
        {".css", "text/css"},        {".mp3", "audio/mpeg"},  {".wav", "audio/wav"},
        {".mp4", "video/mp4"},       {".webm", "video/webm"},
    };
    const char *ending = strrchr(path, '.');

    for (size_t i = 0; ending && i < COUNT_OF(types); i++) {
        if (strcasecmp(ending, types[i][0]) == 0)
            return types[i][1];
    }
    return "application/octet-stream";
}

json_t *webui_lines(const char *path, struct span contents, int64_t first, int64_t last,
                    struct error *err)
{
    const char *end = contents.bytes + contents.size, *from = end, *to = end;
    int64_t count = 0;

    if (!is_plain_text(contents)) {
        error_set(err, ERR_INVALID,
                  "%.300s is not UTF-8 text; download it, describe it, or read it with code", path);
        return NULL;
    }
    for (const char *line = contents.bytes; line < end;) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        if (++count == first)
            from = line;
        line = newline ? newline + 1 : end;
        if (count == last)
            to = line;
    }
    return json_pack("{s:s,s:I,s:s%}", "path", path, "total_lines", (json_int_t)count, "content",
                     from, (size_t)(to - from));
}
