#include "common/arena.h"

void *arena_adopt(struct arena *arena, void *memory)
{
    if (arena->count == arena->capacity) {
        arena->capacity = 2 * arena->capacity + 4;
        arena->blocks = xrealloc(arena->blocks, arena->capacity * sizeof *arena->blocks);
    }
    arena->blocks[arena->count++] = memory;
    return memory;
}

void *arena_array(struct arena *arena, size_t count, size_t size)
{
    return arena_adopt(arena, xcalloc(count, size));
}

void arena_hold(struct arena *arena, const json_t *value)
{
    if (!arena->held)
        arena->held = json_array();
    json_array_append(arena->held, (json_t *)value);
}

void arena_clear(struct arena *arena)
{
    for (size_t i = 0; i < arena->count; i++)
        free(arena->blocks[i]);
    free(arena->blocks);
    json_decref(arena->held);
    *arena = (struct arena){0};
}
