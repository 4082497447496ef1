#include "common/wire/frame.h"
#include "common/wire/utf8.h"
#include "tests/unit/unit.h"

static size_t frame_make(uint8_t *out, uint32_t stream, const void *payload, uint32_t length)
{
    frame_write_header(out, FRAME_DATA, stream, length);
    memcpy(out + WIRE_HEADER_SIZE, payload, length);
    out[WIRE_HEADER_SIZE + length] = WIRE_END_MARK;
    return WIRE_HEADER_SIZE + length + 1;
}

/* Adds up the streams of the whole frames. */
static uint32_t streams_seen(const uint8_t *input, size_t size)
{
    uint32_t sum = 0;
    struct frame frame;
    size_t consumed;

    for (enum frame_status status = FRAME_COMPLETE; status != FRAME_NEEDS_MORE;
         input += consumed, size -= consumed) {
        status = frame_parse(input, size, &frame, &consumed);
        sum += status == FRAME_COMPLETE ? frame.stream : 0;
    }
    return sum;
}

static void a_frame_torn_anywhere_is_dropped_with_the_frames_inside_it(void **state)
{
    static uint8_t input[2 * WIRE_MAX_FRAME];
    uint8_t inner[32], torn[64];
    size_t size = frame_make(torn, 10, inner, frame_make(inner, 100, "forged", 6));

    for (size_t cut = 0; cut <= size; cut++) {
        memset(input, 0, sizeof input);
        memcpy(input, torn, cut);
        size_t total = cut + WIRE_MAX_FRAME;
        total += frame_make(input + total, 1, "hello", 5);
        assert_int_equal(streams_seen(input, total), cut == size ? 11 : 1);
    }
}

static void an_oversized_frame_is_malformed_before_it_arrives(void **state)
{
    uint8_t header[WIRE_HEADER_SIZE];
    struct frame frame;
    size_t consumed;

    frame_write_header(header, FRAME_DATA, 1, WIRE_MAX_PAYLOAD);
    assert_int_equal(frame_parse(header, sizeof header, &frame, &consumed), FRAME_NEEDS_MORE);
    frame_write_header(header, FRAME_DATA, 1, WIRE_MAX_PAYLOAD + 1);
    assert_int_equal(frame_parse(header, sizeof header, &frame, &consumed), FRAME_MALFORMED);
}

static void text_is_repaired_and_never_cut_inside_a_character(void **state)
{
    static const char *const cases[][2] = {
        {"é東😀", "é東😀"},
        {"a\xff"
         "b",
         "a�b"},
        {"\xc0\xaf", "��"},
        {"\xed\xa0\x80", "���"},
        {"\xf4\x90\x80\x80", "����"},
        {"\xe6\x9d", "��"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped_free char *repaired = utf8_repair(cases[i][0], strlen(cases[i][0]), NULL);
        assert_string_equal(repaired, cases[i][1]);
    }
    for (size_t length = 1; length <= 5; length++)
        assert_int_equal(utf8_unfinished_suffix("a😀", length), (length - 1) % 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_torn_anywhere_is_dropped_with_the_frames_inside_it),
        cmocka_unit_test(an_oversized_frame_is_malformed_before_it_arrives),
        cmocka_unit_test(text_is_repaired_and_never_cut_inside_a_character),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
