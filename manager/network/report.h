/* What became of one connection, for the audit log, usage and metrics. */
#pragma once

#include <stdint.h>

#include "common/error.h"

enum connection_kind { CONNECTION_HOST, CONNECTION_SERVICE, CONNECTION_PREVIEW, CONNECTION_KINDS };

struct connection_report {
    enum connection_kind kind;
    bool is_open;                /* it has lasted a while, and is reported again when it ends */
    const char *host;            /* NULL if it named none; for a preview, the visitor's address */
    int port;                    /* for a preview, the sandbox's */
    const char *service;         /* or NULL */
    const char *address;         /* what `host` resolved to; or NULL */
    const struct error *problem; /* why it was not made; or NULL */
    int64_t sent, received;      /* by the sandbox */
    int64_t duration_ms;
};
