/* Putting what a sandbox made on the user's disk without replacing anything. The caller frees the
 * returned paths. */
#pragma once

#include "common/error.h"
#include "common/json.h"

#define CHARTS_FOLDER "images"
#define PLOTLY_MIME "application/vnd.plotly.v1+json"
#define TABLE_MIME "application/vnd.paddock.table+json"
#define FIGURE_MIME "application/vnd.paddock.figure+json"

/* A result that is better seen than read. Start from {0}. */
struct chart {
    const char *mime, *extension;
    char *bytes;
    size_t size;
};

/* False if the bundle holds no picture and no Plotly figure. */
bool chart_from_bundle(struct chart *chart, const json_t *bundle);

/* Whether it is a PNG or a JPEG, which terminals and models can show. */
bool chart_is_bitmap(const struct chart *chart);

void chart_release(struct chart *chart);
#define scoped_chart __attribute__((cleanup(chart_release))) struct chart

/* Saves it as FOLDER/TIMESTAMP_chart_N.EXTENSION, with the first free N. */
char *chart_save(const struct chart *chart, const char *folder, struct error *err);

/* Creates an empty file at `wanted`, or at NAME-2.EXT and so on if that is taken, with its
 * folders. Returns the path. */
char *save_reserve(const char *wanted, struct error *err);

/* Makes the folders that `path` lies in. */
bool save_make_parents(const char *path, struct error *err);

/* Whether a relative path stays below its folder and has no hidden part, such as .git or .env. */
bool path_is_plain(const char *relative);

/* Turns a name that utf8_escape() made back into that of the file, in place, unless a file has the
 * very name. Returns `path`. */
char *path_unescaped(char *path);

/* Relative to the working folder if it lies there, and otherwise as it is. It points into `path`.
 */
const char *path_from_here(const char *path);

/* What follows the last slash. It points into `path`. */
const char *path_last_name(const char *path);
