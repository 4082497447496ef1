#include "clients/c/arena_text.h"

struct span arena_span(struct arena *arena, struct span bytes)
{
    scoped_json *copy = json_span(bytes);

    arena_hold(arena, copy);
    return span_of_json(copy);
}

const char *arena_text(struct arena *arena, const char *text)
{
    return text ? arena_span(arena, span_of_text(text)).bytes : NULL;
}
