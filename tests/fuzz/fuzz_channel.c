/* All that a guest can say: Docker's wrapping, frames, calls, and a cell's report. */
#include "manager/engine/docker/demultiplexer.h"
#include "manager/sandbox/calls.h"
#include "manager/session/cell_reply.h"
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

/* The same JSON as every other kind of reply. */
static void others_read(json_t *reply)
{
    scoped_arena arena = {0};
    const json_t *events = json_object_get(reply, "events");
    struct file_listing listing = reply_file_listing(reply, events, &arena);
    struct cell_files page = reply_cell_files(reply, events, &arena);
    struct cell_result result;

    for (size_t i = 0; i < listing.count; i++)
        require(listing.entries[i].size >= 0 && file_type_name(listing.entries[i].final_type));
    for (size_t i = 0; i < page.paths.count; i++)
        require(starts_with(page.paths.items[i], WORKSPACE "/"));
    require(reply_file_changes(events, &arena).count == json_array_size(events));
    require(reply_status(reply, &arena).idle_ms >= 0 && reply_usage(reply).cpu_us >= 0);
    require(reply_cell_result(reply, &result) == json_is_object(result.bundle));
    reply_commands(reply, &arena);
    reply_packages(reply, &arena);
}

static void done(json_t *report, const struct error *err, void *arg)
{
    static const struct limits limits = {.memory = GIB};
    struct cell_reply *reply = cell_reply_new("id");
    struct cell_report read = reply_cell_report(report, &reply->arena);

    reply->outcome = outcome_of_report(&read, &limits, &reply->arena);
    scoped_json *outcome = cell_reply_document(reply);
    cell_reply_release(reply);
    others_read(report);

    require(!err || utf8_is_valid(err->text, strlen(err->text)));
    require(json_get_text(outcome, "status", NULL));
    ++*(int *)arg;
}

static void violated(const char *what, void *arg)
{
}

static void demultiplex(const uint8_t *data, size_t size)
{
    scoped_free struct stream_decoder *decoder = demultiplexer_new();
    scoped_free uint8_t *wrapped = memcpy(xcalloc(size, 1), data, size);
    struct evbuffer_iovec read = {wrapped, size};
    struct engine_stream stream = {0};

    decoder->decode(decoder, &read, &stream);
    require(read.iov_len + strlen(stream.errors) <= size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct call_handler handler = {.output = output, .event = event, .done = done};
    static const struct channel_handler ignoring = {.violated = violated};
    struct channel *channel = channel_new(NULL, &ignoring, NULL);
    struct calls calls;
    struct frame frame;
    size_t consumed;
    int answers = 0;

    demultiplex(data, size);
    calls_init(&calls, channel);
    for (int i = 0; i < 2; i++)
        calls_open(&calls, json_object(), &handler, &answers);
    /* The input as one whole reply, which the fuzzer would rarely frame by itself. */
    calls_deliver(&calls, &(struct frame){FRAME_REPLY, 2, (uint32_t)size, data});
    for (enum frame_status status = FRAME_COMPLETE; status != FRAME_NEEDS_MORE;
         data += consumed, size -= consumed) {
        status = frame_parse(data, size, &frame, &consumed);
        require(consumed <= size && (consumed > 0 || status == FRAME_NEEDS_MORE));
        if (status == FRAME_COMPLETE)
            calls_deliver(&calls, &frame);
    }
    calls_fail(&calls, &(struct error){.kind = ERR_ENDED});
    require(answers == 2);
    channel_free(channel);
    return 0;
}
