/* `agentctl chat --web`: the agent and its threads, on a loopback page.
 *
 * The threads on disk are the only record. Each question is worked on by a process of its own, as
 * `agentctl ask --thread` would, since the agent blocks and is stopped by a signal. The page asks
 * ten times a second for what that has not saved yet, so a reload or a second tab misses nothing.
 *
 * Each file uses only those that are listed before it here. server.c is on top. */
#pragma once

#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <sys/queue.h>

#include "agent/core/thread.h"
#include "cli/command.h"

enum { WEB_LARGEST_BODY = 8 << 20 };

struct web {
    struct invocation *call;
    struct event_base *base;
    json_t *about;         /* what the page says of the model */
    json_t *part_files;    /* the paths of dropped files that are not whole yet, as keys */
    LIST_HEAD(, job) jobs; /* each thread's latest question */
};

struct visit {
    struct web *web;
    struct evhttp_request *http;
    struct evkeyvalq query;
    const char *thread; /* the query's; or NULL */
};

/* Replies, or returns false for the server to refuse it with `err`. */
typedef bool web_handler(struct visit *visit, struct error *err);

/* visit.c */

const char *visit_query(const struct visit *visit, const char *name); /* "" if it is missing */
int64_t visit_number(const struct visit *visit, const char *name);    /* 0 if it is none */
struct span visit_body(const struct visit *visit);
struct thread *visit_thread(const struct visit *visit, struct error *err);

/* These return true. The first sends what is in the request's output buffer too. */
bool visit_reply(struct visit *visit, int status, const char *type, const char *policy,
                 struct span body);
bool visit_reply_json(struct visit *visit, int status, json_t *body); /* takes it */
bool visit_reply_file(struct visit *visit, struct span contents);     /* never as a page */

/* prose.c */

/* Markdown as a new tree for the page to build, since it parses no markup. A node is a string, or
 * [tag, attributes, children...]. The `marked` figures get a tag of their own. */
json_t *web_prose(const char *markdown, struct strings marked);

/* files.c */

/* Where the thread's inputs are. The default one is made. The caller frees the path. */
char *web_data_folder(const struct visit *visit, struct error *err);
web_handler web_drop, web_download, web_result, web_chart, web_plotly, web_export;

/* transcript.c */

web_handler web_threads, web_thread;

/* jobs.c */

web_handler web_ask, web_progress, web_stop;

/* Stops them, and waits until they have saved. */
void web_jobs_end(struct web *web);

/* server.c */

/* Until Ctrl-C. */
bool web_serve(struct invocation *call, struct error *err);
