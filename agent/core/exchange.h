/* A question and what came of it, as a reader wants them: for a report, a notebook or a page. */
#pragma once

#include "agent/core/thread.h"

/* It borrows from the thread and the arena. */
struct exchange {
    size_t first, end;          /* the question's place, and the next question's */
    const char *answer;         /* NULL if none was reached */
    struct strings unsupported; /* see figures.h */
    size_t call_count;
    /* Those that the answer names. If it names none, all that were not drawn again. */
    const struct kept_chart **charts;
    size_t chart_count;
};

struct exchange exchange_at(const struct thread *thread, size_t first, struct arena *arena);
