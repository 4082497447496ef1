#include "agent/core/context.h"

#include "agent/tools/tool.h"
#include "clients/c/arena_text.h"
#include "common/picture.h"

enum {
    SHORTENED_BYTES = 600,
    /* For a chart with no thumbnail, as in an older thread or from an older image. A picture past
     * these would be refused on every later request. */
    MAX_IMAGE_BYTES = 3 * 1024 * 1024,
    MAX_IMAGE_SIDE = 7900,
    MANY_IMAGES = 20, /* with more in a request, Claude takes none over LONGEST_PICTURE_SIDE */
};

static bool image_is_acceptable(const char *mime, const char *bytes, size_t size,
                                uint32_t longest_side)
{
    return size <= MAX_IMAGE_BYTES && equal(mime, picture_mime(bytes, size)) &&
           picture_longest_side(bytes, size) <= longest_side;
}

static size_t charts_shown(const struct step *step)
{
    return step->detail == STEP_WHOLE ? MIN(step->products.chart_count, MAX_CHARTS_SHOWN) : 0;
}

static uint32_t longest_side_allowed(const struct thread *thread)
{
    size_t count = 0;

    for (size_t i = 0; i < thread->step_count; i++)
        count += charts_shown(&thread->steps[i]);
    return count > MANY_IMAGES ? LONGEST_PICTURE_SIDE : MAX_IMAGE_SIDE;
}

static struct message_images step_images(const struct thread *thread, const struct step *step,
                                         uint32_t longest_side, struct arena *arena)
{
    size_t count = charts_shown(step);
    struct message_images images = {arena_array(arena, count, sizeof *images.items), 0};

    for (size_t i = 0, size; i < count; i++) {
        const struct kept_chart *chart = &step->products.charts[i];
        const struct kept_picture *shown =
            chart->thumbnail.copy ? &chart->thumbnail : &chart->picture;
        scoped_free char *bytes = thread_read_picture(thread, shown, &size);
        if (!bytes || !image_is_acceptable(shown->mime, bytes, size, longest_side))
            continue;
        scoped_json *base64 = json_base64(bytes, size);
        arena_hold(arena, base64);
        images.items[images.count++] =
            (struct message_image){shown->mime, json_string_value(base64)};
    }
    return images;
}

static const char *step_text(const struct thread *thread, size_t index, bool follows_a_gap,
                             struct arena *arena)
{
    const struct step *step = &thread->steps[index];
    struct step told = follows_a_gap ? thread_briefing(thread, index + 1) : *step;
    const char *own = step->message.text;
    scoped_text text = {0};

    if (told.today)
        text_format(&text, "[Today is %s.]\n\n", told.today);
    if (told.listing)
        text_format(&text, "[Files:\n%s]\n\n", told.listing);
    if (follows_a_gap)
        text_add(&text, "[The start of this conversation was left out to fit your context. "
                        "Files that it uploaded are still under /home/user/data.]\n\n");
    if (step->news)
        text_format(&text, "[Note from the system: %s]\n\n", step->news);
    text_add_abridged(&text, own, strlen(own),
                      step->detail == STEP_SHORTENED ? SHORTENED_BYTES : SIZE_MAX);
    return arena_text(arena, text_string(&text));
}

struct conversation context_conversation(const struct thread *thread, bool with_charts,
                                         struct arena *arena)
{
    struct message *messages = arena_array(arena, thread->step_count, sizeof *messages);
    uint32_t longest_side = longest_side_allowed(thread);
    size_t count = 0;

    for (size_t i = 0; i < thread->step_count; i++) {
        const struct step *step = &thread->steps[i];
        if (step->detail == STEP_OMITTED)
            continue;
        struct message given = step->message;
        given.text = step_text(thread, i, i > 0 && count == 0, arena);
        if (with_charts)
            given.images = step_images(thread, step, longest_side, arena);
        messages[count++] = given;
    }
    return (struct conversation){
        .system = thread->system, .messages = messages, .message_count = count};
}

static bool shorten_results(struct thread *thread, size_t end)
{
    bool changed = false;

    for (size_t i = 0; i < end; i++) {
        struct step *step = &thread->steps[i];
        bool is_large =
            strlen(step->message.text) > SHORTENED_BYTES || step->products.chart_count > 0;
        if (step->message.role == ROLE_TOOL && is_large && step->detail == STEP_WHOLE) {
            step->detail = STEP_SHORTENED;
            changed = true;
        }
    }
    return changed;
}

static bool is_given_question(const struct step *step)
{
    return step_is_question(step) && step->detail != STEP_OMITTED;
}

/* Omits the earlier half of the questions. Cutting at a question keeps calls with their results. */
static bool omit_questions(struct thread *thread)
{
    size_t questions = 0, passed = 0;

    for (size_t i = 0; i < thread->step_count; i++)
        questions += is_given_question(&thread->steps[i]);
    for (size_t i = 0; i < thread->step_count; i++) {
        passed += is_given_question(&thread->steps[i]);
        if (passed > questions / 2)
            break;
        thread->steps[i].detail = STEP_OMITTED;
    }
    return questions > 1;
}

bool context_shrink(struct thread *thread)
{
    if (!shorten_results(thread, thread_newest_results(thread)) && !omit_questions(thread) &&
        !shorten_results(thread, thread->step_count))
        return false;
    context_mark_edited(thread);
    return true;
}

bool context_mark_edited(struct thread *thread)
{
    bool changed = false;

    for (size_t i = 0; i < thread->step_count; i++) {
        struct message *message = &thread->steps[i].message;
        changed |= message->role == ROLE_ASSISTANT && !message->history_edited;
        message->history_edited = message->role == ROLE_ASSISTANT;
    }
    return changed;
}
