/* How the agent tells a display what it is doing. All text may come from a model or a sandbox, and
 * lasts only for the call. */
#pragma once

#include "clients/c/save.h"

struct observer {
    void (*on_notice)(const char *text, void *arg);
    void (*on_waiting)(const char *what, void *arg); /* until the next event */
    void (*on_text)(const char *text, size_t length, void *arg);
    void (*on_reply_end)(bool is_answer, void *arg);
    void (*on_call)(const char *tool, const json_t *arguments, void *arg);
    void (*on_output)(bool is_stderr, const char *text, size_t length, void *arg);
    void (*on_progress)(const char *name, int64_t done, int64_t total, void *arg);
    void (*on_chart)(const char *path, const struct chart *chart, void *arg);
    void (*on_result)(const char *summary, bool failed, void *arg);
    void *arg;
};

#define observe(observer, event, ...) (observer)->event(__VA_ARGS__, (observer)->arg)
