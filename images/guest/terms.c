#include "images/guest/terms.h"

static json_t *terms;

json_t *lease_terms(void)
{
    return terms;
}

void lease_terms_update(json_t *request)
{
    if (!terms)
        terms = json_object();
    json_object_update(terms, request);
}
