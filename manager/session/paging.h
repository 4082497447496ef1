/* One page of a listing, in the order of creation. */
#pragma once

#include "manager/session/internal.h"
#include "manager/session/listing.h"

/* An item's place, which stays put while others come and go. */
struct position {
    char cursor[16 + ID_DIGITS + 1];
    const void *item;
};

struct paging {
    const struct page_request *wanted;
    struct position *positions; /* in the arena */
    size_t count;
};

/* False for a cursor that is not one of ours. */
bool paging_begin(struct paging *paging, const struct page_request *wanted, size_t most_items,
                  struct arena *arena, struct error *err);
void paging_offer(struct paging *paging, const void *item, int64_t created_ms, const char *id);
/* Leaves just the page in `positions`. Returns the next one's cursor, or NULL. */
const char *paging_end(struct paging *paging);

static inline bool filter_matches(const char *wanted, const char *text)
{
    return !wanted || equal(text, wanted);
}
