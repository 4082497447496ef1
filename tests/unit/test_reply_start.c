/* What the daemon believes of a guest's first reply. */
#include "manager/sandbox/reply_start.h"
#include "tests/unit/unit.h"

static bool start_read(const char *text, struct sandbox_baseline *baseline, struct error *err)
{
    scoped_json *reply = json_loads(text, JSON_ALLOW_NUL, NULL);

    assert_non_null(reply);
    return reply_read_start(reply, baseline, err);
}

static void a_released_guest_has_python_and_bash(void **state)
{
    struct sandbox_baseline baseline;
    struct error err;

    assert_true(start_read("{\"memory_bytes\": -1, \"cpu_us\": 7}", &baseline, &err));
    assert_int_equal(baseline.memory_bytes, MIB);
    assert_int_equal(baseline.cpu_us, 7);
    assert_int_equal(baseline.languages.count, 2);
    assert_string_equal(baseline.languages.names[0], "python");
    assert_string_equal(baseline.languages.names[1], "bash");
}

static void languages_are_checked(void **state)
{
    static const char *const bad[] = {"[]",
                                      "\"python\"",
                                      "[1]",
                                      "[\"\"]",
                                      "[\"Python\"]",
                                      "[\"a\\u0000b\"]",
                                      "[\"a2345678901234567890123456789012\"]",
                                      "[\"a\",\"b\",\"c\",\"d\",\"e\",\"f\",\"g\",\"h\",\"i\"]"};
    struct sandbox_baseline baseline;
    struct error err;

    assert_true(start_read("{\"languages\": [\"node-22_x\"]}", &baseline, &err));
    assert_int_equal(baseline.languages.count, 1);
    assert_string_equal(baseline.languages.names[0], "node-22_x");
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        scoped_free char *text = xasprintf("{\"languages\": %s}", bad[i]);
        assert_false(start_read(text, &baseline, &err));
        assert_contains(err.text, "build it again");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_released_guest_has_python_and_bash),
                                       cmocka_unit_test(languages_are_checked)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
