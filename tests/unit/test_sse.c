#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "clients/c/sse.h"
#include "common/wire/base.h"

static void record(const char *name, const char *data, size_t length, void *seen)
{
    assert_int_equal(strlen(data), length);
    text_format(seen, "<%s|%s>", name, data);
}

/* The events must be the same in pieces of every size. */
static void expect_events(const char *stream, const char *expected)
{
    size_t size = strlen(stream);

    for (size_t piece = 1; piece <= size; piece++) {
        scoped_text seen = {0};
        struct sse_parser parser = {.on_event = record, .arg = &seen};
        for (size_t at = 0; at < size; at += piece)
            assert_true(sse_feed(&parser, stream + at, MIN(piece, size - at)));
        sse_release(&parser);
        assert_string_equal(text_string(&seen), expected);
    }
}

static void every_line_ending_works(void **state)
{
    expect_events("data: a\n\ndata: b\r\n\r\ndata: c\r\rdata: d\r\n\n",
                  "<message|a><message|b><message|c><message|d>");
}

static void a_name_lasts_for_one_event(void **state)
{
    expect_events("event: one\nevent: two\ndata: a\n\ndata: b\n\n", "<two|a><message|b>");
    expect_events("event: unused\n\ndata: b\n\n", "<message|b>");
}

static void data_lines_are_joined(void **state)
{
    expect_events("data:a\ndata\ndata:  b: c\n\n", "<message|a\n\n b: c>");
    expect_events("data:\n\n", "<message|>");
}

static void comments_and_other_fields_are_skipped(void **state)
{
    expect_events("\xEF\xBB\xBF"
                  "data: a\n: alive\nid: 7\ndatabase: x\n\n:\n\n",
                  "<message|a>");
}

static void an_unfinished_event_is_dropped(void **state)
{
    expect_events("data: a\n\ndata: {\"cut\n", "<message|a>");
}

static void an_event_can_be_megabytes_long(void **state)
{
    scoped_text seen = {0};
    struct sse_parser parser = {.on_event = record, .arg = &seen};
    char block[4096];

    memset(block, 'x', sizeof block);
    sse_feed(&parser, "data: ", 6);
    for (int i = 0; i < 1024; i++)
        assert_true(sse_feed(&parser, block, sizeof block));
    sse_feed(&parser, "\n\n", 2);
    sse_release(&parser);
    assert_int_equal(seen.length, 4 * MIB + strlen("<message|>"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_line_ending_works),
        cmocka_unit_test(a_name_lasts_for_one_event),
        cmocka_unit_test(data_lines_are_joined),
        cmocka_unit_test(comments_and_other_fields_are_skipped),
        cmocka_unit_test(an_unfinished_event_is_dropped),
        cmocka_unit_test(an_event_can_be_megabytes_long),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
