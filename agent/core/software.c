#include "agent/core/software.h"

#include <regex.h>
#include <strings.h>

/* Other packages need these, but analyses import them too. */
static const char *const foundations[] = {
    "beautifulsoup4", "httpx",    "jinja2",     "lxml",         "matplotlib", "networkx",
    "numpy",          "openpyxl", "pandas",     "pillow",       "plotly",     "polars",
    "pyarrow",        "pyyaml",   "requests",   "scikit-learn", "scipy",      "sqlalchemy",
    "sympy",          "torch",    "xlsxwriter", NULL,
};

/* Nothing needs these but the sandbox itself. */
static const char *const plumbing[] = {
    "chardet", "charset-normalizer", "cloudpickle",   "e2b-charts", "e2b_charts", "ipython",
    "pip",     "setuptools",         "threadpoolctl", "wheel",      NULL,
};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

char *software_describe(struct remote_session *session, struct error *err)
{
    scoped_json *installed = remote_get(session, "packages", NULL, err);
    const json_t *dependencies = json_object_get(installed, "dependencies"), *version;
    const char *name, *separator = ", with ";
    struct text text = {0};

    if (!installed)
        return NULL;
    text_format(&text, "Python %s", json_get_text(installed, "python", "3"));
    json_object_foreach(json_object_get(installed, "packages"), name, version) {
        if (is_among(name, plumbing) ||
            (json_list_has(dependencies, name) && !is_among(name, foundations)))
            continue;
        text_format(&text, "%s%s %s", separator, name, span_of_json(version).bytes);
        separator = ", ";
    }
    return text_take(&text);
}

bool software_is_installed_by(const char *code)
{
    /* As a magic or a shell command, or as a list of arguments. Comments do not count. */
    static const char pattern[] = "^[ \t]*%(pip|conda|mamba|uv)[ \t]|"
                                  "^([^#\n]*[^#[:alnum:]_\n])?(pip3?|conda|mamba|apt|apt-get|npm)"
                                  "([\"', \t]+-[-[:alnum:]]+)*[\"', \t]+(un)?install[^[:alnum:]]";
    regex_t installer;

    if (regcomp(&installer, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0)
        abort();
    bool matches = regexec(&installer, code, 0, NULL, 0) == 0;
    regfree(&installer);
    return matches;
}
