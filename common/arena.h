/* Owns whatever a struct's pointers lead to, so that all of it is freed at once. */
#pragma once

#include "common/json.h"

/* All zero is an empty one. */
struct arena {
    void **blocks;
    size_t count, capacity;
    json_t *held;
};

/* Takes memory from malloc(), and returns it. */
void *arena_adopt(struct arena *arena, void *memory);

/* Zeroed room for `count` items. */
void *arena_array(struct arena *arena, size_t count, size_t size);

/* Keeps a reference to `value`, so that its strings may be borrowed. */
void arena_hold(struct arena *arena, const json_t *value);

void arena_clear(struct arena *arena);
#define scoped_arena __attribute__((cleanup(arena_clear))) struct arena
