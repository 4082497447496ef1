/* What to use in place of a model that the server does not know, or has retired. */
#pragma once

#include "agent/models/model.h"

/* Asks the server which models it has, and words the advice. The caller frees it. */
char *catalog_advice(const struct model *model);
