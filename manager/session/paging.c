#include "manager/session/paging.h"

#include <inttypes.h>

bool paging_begin(struct paging *paging, const struct page_request *wanted, size_t most_items,
                  struct arena *arena, struct error *err)
{
    const char *cursor = wanted->cursor;

    *paging = (struct paging){
        .wanted = wanted, .positions = arena_array(arena, most_items, sizeof *paging->positions)};
    return !cursor ||
           (strlen(cursor) == sizeof paging->positions->cursor - 1 &&
            !cursor[strspn(cursor, "0123456789abcdef")]) ||
           error_set(err, ERR_INVALID,
                     "that cursor is not one that a listing gave; start again without it");
}

static bool is_past_cursor(const struct position *position, const struct page_request *wanted)
{
    if (!wanted->cursor)
        return true;
    int order = strcmp(position->cursor, wanted->cursor);
    return wanted->oldest_first ? order > 0 : order < 0;
}

void paging_offer(struct paging *paging, const void *item, int64_t created_ms, const char *id)
{
    struct position *position = &paging->positions[paging->count];

    snprintf(position->cursor, sizeof position->cursor, "%016" PRIx64 "%.*s", created_ms, ID_DIGITS,
             id);
    position->item = item;
    paging->count += is_past_cursor(position, paging->wanted);
}

static int oldest_first(const void *a, const void *b)
{
    return strcmp(((const struct position *)a)->cursor, ((const struct position *)b)->cursor);
}

static int newest_first(const void *a, const void *b)
{
    return -oldest_first(a, b);
}

const char *paging_end(struct paging *paging)
{
    const struct page_request *wanted = paging->wanted;

    qsort(paging->positions, paging->count, sizeof *paging->positions,
          wanted->oldest_first ? oldest_first : newest_first);
    if (paging->count <= (size_t)wanted->limit)
        return NULL;
    paging->count = (size_t)wanted->limit;
    return paging->positions[paging->count - 1].cursor;
}
