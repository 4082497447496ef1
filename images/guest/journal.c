#include "images/guest/journal.h"

enum { RECORD_HEADER_SIZE = 5, LARGEST_RECORD = 64 * 1024 };

struct follower {
    struct journal *journal;
    struct stream *stream;
    size_t position;
    TAILQ_ENTRY(follower) link;
};

struct journal {
    int references;
    uint8_t *records; /* each is a frame type, a length and that many bytes */
    size_t size, capacity;
    json_t *reply;
    TAILQ_HEAD(, follower) followers;
};

struct journal *journal_new(void)
{
    struct journal *journal = xcalloc(1, sizeof *journal);

    journal->references = 1;
    TAILQ_INIT(&journal->followers);
    return journal;
}

void journal_release(struct journal *journal)
{
    if (!journal)
        return;
    journal->references--;
    if (journal->references > 0)
        return;
    json_decref(journal->reply);
    free(journal->records);
    free(journal);
}

static void follower_advance(struct stream *stream)
{
    struct follower *follower = stream->owner;
    const struct journal *journal = follower->journal;

    while (follower->position < journal->size) {
        const uint8_t *record = journal->records + follower->position;
        uint32_t length = wire_get_u32(record + 1);
        if (length > stream->credit)
            return;
        stream_send(stream, record[0], record + RECORD_HEADER_SIZE, length);
        follower->position += RECORD_HEADER_SIZE + length;
    }
    if (journal->reply)
        stream_reply(stream, json_incref(journal->reply));
}

static void follower_closed(struct stream *stream)
{
    struct follower *follower = stream->owner;

    TAILQ_REMOVE(&follower->journal->followers, follower, link);
    journal_release(follower->journal);
    free(follower);
}

static void followers_advance(struct journal *journal)
{
    struct follower *follower, *next;

    TAILQ_FOREACH_REMOVING(follower, next, &journal->followers, link)
        follower_advance(follower->stream);
}

static void record_add(struct journal *journal, enum frame_type type, const char *bytes,
                       size_t length)
{
    size_t needed = journal->size + RECORD_HEADER_SIZE + length;

    if (needed > journal->capacity) {
        journal->capacity = needed + needed / 2;
        journal->records = xrealloc(journal->records, journal->capacity);
    }

    uint8_t *record = journal->records + journal->size;
    record[0] = (uint8_t)type;
    wire_put_u32(record + 1, (uint32_t)length);
    memcpy(record + RECORD_HEADER_SIZE, bytes, length);
    journal->size = needed;
}

void journal_add(struct journal *journal, enum frame_type type, const char *bytes, size_t size)
{
    while (size > LARGEST_RECORD) {
        size_t length = LARGEST_RECORD - utf8_unfinished_suffix(bytes, LARGEST_RECORD);
        record_add(journal, type == FRAME_EVENT ? FRAME_EVENT_PART : type, bytes, length);
        bytes += length;
        size -= length;
    }
    if (size > 0)
        record_add(journal, type, bytes, size);
    followers_advance(journal);
}

void journal_add_event(struct journal *journal, json_t *event)
{
    scoped_free char *text = json_dumps(event, JSON_COMPACT);

    json_decref(event);
    if (text)
        journal_add(journal, FRAME_EVENT, text, strlen(text));
}

void journal_finish(struct journal *journal, json_t *reply)
{
    journal->reply = reply;
    followers_advance(journal);
}

void journal_follow(struct journal *journal, struct stream *stream)
{
    static const struct stream_handler handler = {.credit = follower_advance,
                                                  .closed = follower_closed};
    struct follower *follower = xcalloc(1, sizeof *follower);

    *follower = (struct follower){.journal = journal, .stream = stream};
    journal->references++;
    TAILQ_INSERT_TAIL(&journal->followers, follower, link);
    stream_adopt(stream, &handler, follower);
    follower_advance(stream);
}

size_t journal_size(const struct journal *journal)
{
    return journal->size;
}
