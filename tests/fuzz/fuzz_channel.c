/* All that a guest can say: Docker's wrapping, frames, calls, and a cell's report. */
#include "manager/sandbox/channel.h"
#include "manager/session/outcome.h"
#include "tests/fuzz/fuzz.h"

static void output(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    scoped_free char *text = utf8_repair(bytes, size, &size);

    require(utf8_is_valid(text, size) && utf8_unfinished_suffix(text, size) == 0);
}

static void event(json_t *value, void *arg)
{
    require(!value || json_is_object(value));
}

static void done(json_t *report, const struct error *err, void *arg)
{
    scoped_free char *notice = NULL;
    scoped_json *outcome = outcome_from_report(report, &(struct limits){.memory = GIB}, &notice);

    require(!err || utf8_is_valid(err->text, strlen(err->text)));
    require(json_get_text(outcome, "status", NULL));
    ++*(int *)arg;
}

static void violated(const char *what, void *arg)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct call_handler handler = {.output = output, .event = event, .done = done};
    static const struct channel_handler ignoring = {.violated = violated};
    struct channel *channel = channel_new(NULL, &ignoring, NULL);
    scoped_free uint8_t *wrapped = memcpy(xcalloc(size, 1), data, size);
    struct frame frame;
    size_t consumed;
    int answers = 0;

    require(engine_stream_unwrap(&(struct engine_stream){0}, wrapped, size) <= (ssize_t)size);
    for (int i = 0; i < 2; i++)
        channel_call(channel, json_object(), &handler, &answers);
    /* The input as one whole reply, which the fuzzer would rarely frame by itself. */
    channel_deliver(channel, &(struct frame){FRAME_REPLY, 2, (uint32_t)size, data});
    for (enum frame_status status = FRAME_COMPLETE; status != FRAME_NEEDS_MORE;
         data += consumed, size -= consumed) {
        status = frame_parse(data, size, &frame, &consumed);
        require(consumed <= size && (consumed > 0 || status == FRAME_NEEDS_MORE));
        if (status == FRAME_COMPLETE)
            channel_deliver(channel, &frame);
    }
    channel_fail_calls(channel, &(struct error){.kind = ERR_ENDED});
    require(answers == 2);
    channel_free(channel);
    return 0;
}
