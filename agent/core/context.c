#include "agent/core/context.h"

#include "agent/models/model.h"
#include "agent/tools/tool.h"
#include "clients/c/text.h"
#include "common/picture.h"

enum {
    SHORTENED_BYTES = 600,
    /* For a chart with no thumbnail, as in an older thread or from an older image. A picture past
     * these would be refused on every later request. */
    MAX_IMAGE_BYTES = 3 * 1024 * 1024,
    MAX_IMAGE_SIDE = 7900,
};

static bool image_is_acceptable(const char *mime, const char *bytes, size_t size)
{
    return size <= MAX_IMAGE_BYTES && equal(mime, picture_mime(bytes, size)) &&
           picture_longest_side(bytes, size) <= MAX_IMAGE_SIDE;
}

static json_t *context_images(const struct thread *thread, const json_t *charts)
{
    json_t *images = json_array();

    for (size_t i = 0, size; i < MIN(json_array_size(charts), MAX_CHARTS_SHOWN); i++) {
        const json_t *chart = json_array_get(charts, i);
        const json_t *thumbnail = json_object_get(chart, "thumbnail");
        const json_t *shown = thumbnail ? thumbnail : chart;
        const char *mime = json_get_text(shown, "mime", "");
        scoped_free char *bytes = thread_read_chart(thread, shown, &size);
        if (bytes && image_is_acceptable(mime, bytes, size))
            json_array_append_new(
                images, json_pack("{s:s,s:o}", "mime", mime, "base64", json_base64(bytes, size)));
    }
    return images;
}

json_t *context_messages(const struct thread *thread, bool with_charts)
{
    json_t *messages = json_array(), *message;
    size_t i;

    json_array_foreach(thread->messages, i, message) {
        if (json_get_flag(message, "omitted"))
            continue;
        const char *own = json_get_text(message, "text", "");
        const char *news = json_get_text(message, "news", NULL);
        bool shortened = json_get_flag(message, "shortened");
        json_t *given = json_copy(message);
        scoped_text text = {0};

        if (i > 0 && json_array_size(messages) == 0)
            text_add(&text, "[The start of this conversation was left out to fit your context. "
                            "Files that it uploaded are still under /home/user/data.]\n\n");
        if (news)
            text_format(&text, "[Note from the system: %s]\n\n", news);
        text_add_abridged(&text, own, strlen(own), shortened ? SHORTENED_BYTES : SIZE_MAX);
        json_object_set_new(given, "text", json_text(text.bytes, text.length));
        if (with_charts && !shortened)
            json_object_set_new(given, "images",
                                context_images(thread, json_object_get(message, "charts")));
        json_array_append_new(messages, given);
    }
    return messages;
}

static bool shorten_results(struct thread *thread, size_t end)
{
    bool changed = false;

    for (size_t i = 0; i < end; i++) {
        json_t *message = json_array_get(thread->messages, i);
        bool is_large = strlen(json_get_text(message, "text", "")) > SHORTENED_BYTES ||
                        json_array_size(json_object_get(message, "charts")) > 0;
        if (message_has_role(message, "tool") && is_large && !json_get_flag(message, "omitted") &&
            !json_get_flag(message, "shortened")) {
            json_object_set_new(message, "shortened", json_true());
            changed = true;
        }
    }
    return changed;
}

/* Omits the earlier half of the questions. Cutting at a question keeps calls with their results. */
static bool omit_questions(struct thread *thread)
{
    size_t questions = 0, passed = 0, i;
    json_t *message;

    json_array_foreach(thread->messages, i, message)
        questions += thread_is_question(message) && !json_get_flag(message, "omitted");
    json_array_foreach(thread->messages, i, message) {
        passed += thread_is_question(message) && !json_get_flag(message, "omitted");
        if (passed > questions / 2)
            break;
        json_object_set_new(message, "omitted", json_true());
    }
    return questions > 1;
}

bool context_shrink(struct thread *thread)
{
    size_t count = json_array_size(thread->messages), newest_results = count;

    while (message_has_role(json_array_get(thread->messages, newest_results - 1), "tool"))
        newest_results--;
    if (!shorten_results(thread, newest_results) && !omit_questions(thread) &&
        !shorten_results(thread, count))
        return false;
    context_mark_edited(thread);
    return true;
}

void context_mark_edited(struct thread *thread)
{
    json_t *message;
    size_t i;

    json_array_foreach(thread->messages, i, message) {
        if (message_has_role(message, "assistant"))
            json_object_set_new(message, "history_edited", json_true());
    }
}
