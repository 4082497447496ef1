#include "common/assets.h"

#include "common/wire/base.h"

/* Trusted Types forbid innerHTML and its kin, so no text can become markup by mistake. Its
 * frame-src also keeps a frame from leaving for another site. */
#define PAGE_POLICY                                                                                \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "              \
    "connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; "                  \
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

/* What a cell made is shown in a frame with no origin and no network. */
#define FRAME_POLICY                                                                               \
    "sandbox allow-scripts; default-src 'none'; style-src 'unsafe-inline'; img-src data:; "        \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'; script-src 'self'"

const struct asset *asset_find(const struct asset *table, const char *name)
{
    while (table->name && !equal(table->name, name))
        table++;
    return table->name ? table : NULL;
}

const char *asset_type(const struct asset *asset)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (ends_with(asset->name, types[i][0]))
            return types[i][1];
    }
    return "application/octet-stream";
}

const char *asset_policy(const struct asset *asset)
{
    if (equal(asset->name, "figure.html")) /* it is posted plotly.js, which uses eval itself */
        return FRAME_POLICY " 'unsafe-eval'";
    return equal(asset->name, "frame.html") ? FRAME_POLICY : PAGE_POLICY;
}
