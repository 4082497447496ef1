#include "manager/api/model_text.h"

#include <event2/buffer.h>

#include "common/screen.h"
#include "common/units.h"

enum { LONGEST_PIECE = 16 * 1024, LONGEST_TEXT = 64 * 1024, MOST_LISTED = 500, MOST_WRITTEN = 100 };

bool is_plain_text(struct span contents)
{
    return utf8_is_valid(contents.bytes, contents.size) &&
           !memchr(contents.bytes, '\0', contents.size);
}

/* A long text keeps its head and its tail. */
static void add_abridged(struct evbuffer *out, const char *text, size_t size, size_t limit)
{
    size_t half = limit / 2;

    if (size > limit) {
        evbuffer_add(out, text, half - utf8_unfinished_suffix(text, half));
        evbuffer_add_printf(out, "\n[%s left out]\n", size_text((int64_t)(size - limit)).text);
        for (text += size - half, size = half; size > 0 && (*text & 0xC0) == 0x80; size--)
            text++;
    }
    if (size > 0)
        evbuffer_add(out, text, size);
    if (size > 0 && text[size - 1] != '\n')
        evbuffer_add(out, "\n", 1);
}

static void add_piece(struct evbuffer *out, const char *label, struct span text)
{
    size_t size;
    scoped_free char *shown = screen_render(text.bytes, text.size, &size);

    if (size == 0)
        return;
    evbuffer_add(out, label, strlen(label));
    add_abridged(out, shown, size, LONGEST_PIECE);
}

/* Frees `out`. */
static json_t *finish(struct evbuffer *out, const char *if_empty)
{
    struct evbuffer *shown = evbuffer_new();

    add_abridged(shown, (const char *)evbuffer_pullup(out, -1), evbuffer_get_length(out),
                 LONGEST_TEXT);
    size_t size = evbuffer_get_length(shown);
    json_t *text =
        size == 0 ? json_string(if_empty) : json_text((char *)evbuffer_pullup(shown, -1), size - 1);
    evbuffer_free(shown);
    evbuffer_free(out);
    return text;
}

json_t *model_text_of_description(const struct description *description)
{
    struct evbuffer *out = evbuffer_new();

    add_abridged(out, description->text.bytes, description->text.size, SIZE_MAX);
    return finish(out, "");
}

json_t *model_text_of_listing(const struct file_listing *listing)
{
    struct evbuffer *out = evbuffer_new();

    for (size_t i = 0; i < MIN(listing->count, MOST_LISTED); i++) {
        const struct file_entry *entry = &listing->entries[i];
        if (entry->type == FILE_FOLDER)
            evbuffer_add_printf(out, "%s/\n", entry->path);
        else
            evbuffer_add_printf(out, "%s\t%s\n", entry->path, size_text(entry->size).text);
    }
    if (listing->count > MOST_LISTED)
        evbuffer_add_printf(out, "[and %s%zu more; list them with run_python_code]\n",
                            listing->truncated ? "over " : "", listing->count - MOST_LISTED);
    else if (listing->truncated)
        evbuffer_add_printf(out, "[and more; list them with run_python_code]\n");
    return finish(out, "The folder is empty.");
}

static void add_written_files(struct evbuffer *out, const struct outcome *outcome)
{
    size_t count = outcome->files.count, shown = MIN(count, MOST_WRITTEN);

    for (size_t i = 0; i < shown; i++)
        add_piece(out, "[wrote] ", span_of_text(outcome->files.items[i]));
    if (outcome->files_truncated)
        evbuffer_add_printf(out, "[the workspace has too many files to name all that it wrote]\n");
    else if (count > shown)
        evbuffer_add_printf(out, "[and %zu more files]\n", count - shown);
}

json_t *model_text_of_cell(const struct cell_reply *reply)
{
    struct evbuffer *out = evbuffer_new();

    add_piece(out, "", reply->outputs[0]);
    add_piece(out, "[stderr]\n", reply->outputs[1]);
    for (size_t i = 0; i < reply->result_count; i++) {
        add_piece(out, "", reply->results[i].text);
        add_piece(out, "", reply->results[i].scaling);
    }
    add_written_files(out, &reply->outcome);
    add_piece(out, "", reply->outcome.error.traceback);
    return finish(out, "The cell ran, and printed nothing.");
}

json_t *model_text_of_command(const struct shell_result *result)
{
    struct evbuffer *out = evbuffer_new();

    add_piece(out, "", result->outputs[0]);
    add_piece(out, "[stderr]\n", result->outputs[1]);
    if (result->truncated)
        evbuffer_add_printf(out, "[more output was dropped; send it to a file]\n");
    if (result->exit.timed_out)
        evbuffer_add_printf(out, "[it was stopped at its time limit]\n");
    else if (result->exit.out_of_memory)
        evbuffer_add_printf(out, "[it was killed for want of memory]\n");
    else if (result->exit.signal)
        evbuffer_add_printf(out, "[it was ended by signal %d]\n", result->exit.signal);
    return finish(out, "The command printed nothing.");
}
