#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "agent/core/markdown.h"
#include "common/values.h"

static void check(const char *markdown, const char *expected)
{
    scoped_free char *html = markdown_html(markdown);
    scoped_free char *paragraph = xasprintf("<p>%s</p>\n", expected ? expected : markdown);

    assert_string_equal(html, paragraph);
}

static void formulas_become_text(void **state)
{
    check("$$\\frac{150 - 80}{80} \\times 100 \\approx 87.5\\%$$", "(150 - 80)/80 × 100 ≈ 87.5%");
    check("With \\(R^2 = 0.9\\) and $p$ of $10^{-3}$.", "With R² = 0.9 and p of 10^(-3).");
    check("\\[\n\\sigma_x = \\sqrt{a * b * c}\n\\]", "σ_x = √(a * b * c)");
    check("$\\text{Profit} = \\$1{,}200$", "Profit = $1,200");
    check("$\\log(x) < é^é$", "log(x) &lt; é^é");
}

static void prices_and_code_stay(void **state)
{
    check("From $5 to $10, or US$7_000 = 3$4.", NULL);
    check("net_sales rose by $5, and gross_sales by $6", NULL);
    check("`$a_b$` and \\[1\\]", "<code>$a_b$</code> and [1]");
}

static void broken_formulas_end(void **state)
{
    static const char *const pieces[] = {"$", "$$", "\\", "\\(", "\\)", "\\frac", "{",
                                         "}", "^",  "`",  "\n",  "é",   "x",      "\\begin"};
    unsigned seed = 1;

    for (int round = 0; round < 5000; round++) {
        char text[256] = "";
        for (int i = 0; i < 30; i++)
            strcat(text, pieces[(size_t)rand_r(&seed) % COUNT_OF(pieces)]); /* NOLINT */
        scoped_free char *html = markdown_html(text);
        assert_true(utf8_is_valid(html, strlen(html)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(formulas_become_text),
                                       cmocka_unit_test(prices_and_code_stay),
                                       cmocka_unit_test(broken_formulas_end)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
