/* The sandbox's Python and the packages that matter, for the model and for a notebook's reader. */
#pragma once

#include "clients/c/remote.h"

/* Such as "Python 3.13.5, with duckdb 1.4.1, numpy 2.3.4". The caller frees it. */
char *software_describe(struct remote_session *session, struct error *err);

/* Whether a cell's code seems to install packages. */
bool software_is_installed_by(const char *code);
