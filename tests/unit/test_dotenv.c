#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "agent/models/dotenv.h"

static void expect_key(const char *file, const char *expected)
{
    struct error err;
    scoped_json *variables = dotenv_parse(file, strlen(file), &err);

    assert_non_null(variables);
    assert_string_equal(json_get_text(variables, "KEY", "(unset)"), expected);
}

static void bare_values_lose_blanks_and_comments(void **state)
{
    expect_key("KEY=a", "a");
    expect_key("  export KEY = a b  # why\n", "a b");
    expect_key("KEY=http://host/#part=1\n", "http://host/#part=1");
    expect_key("KEY= # none\n", "");
    expect_key("KEY=\nOTHER=b\n", "");
}

static void quotes_keep_what_they_hold(void **state)
{
    expect_key("KEY=\"a # \\\"b\\\"\\n\" # why", "a # \"b\"\n");
    expect_key("KEY='a\\n $HOME'", "a\\n $HOME");
    expect_key("PEM=\"one\nKEY=inside\nthree\"\n", "(unset)");
}

static void files_from_windows_work(void **state)
{
    expect_key("\xEF\xBB\xBFKEY=a\r\nOTHER=b\r\n", "a");
}

static void other_lines_are_skipped_and_the_last_value_wins(void **state)
{
    expect_key("# KEY=no\nset -a\nit's prose\n=\nKEY=a\nKEY=b\nexport", "b");
    expect_key("", "(unset)");
}

static void an_open_quote_is_refused_with_its_line(void **state)
{
    const char *file = "A=1\n\nKEY=\"secret\\";
    struct error err;

    assert_null(dotenv_parse(file, strlen(file), &err));
    assert_string_equal(err.text, "the quote on line 3 is never closed");
}

static void utf16_is_refused(void **state)
{
    struct error err;

    assert_null(dotenv_parse("\xFF\xFEK\0=\0a\0", 8, &err));
    assert_non_null(strstr(err.text, "save it as UTF-8"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bare_values_lose_blanks_and_comments),
        cmocka_unit_test(quotes_keep_what_they_hold),
        cmocka_unit_test(files_from_windows_work),
        cmocka_unit_test(other_lines_are_skipped_and_the_last_value_wins),
        cmocka_unit_test(an_open_quote_is_refused_with_its_line),
        cmocka_unit_test(utf16_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
