/* Docker's attach stream carries standard output and error in pieces, each after an 8-byte header:
 *
 *   1 for output or 2 for errors | 0, 0, 0 | length (4, big-endian) */
#pragma once

#include "manager/engine/socket_stream.h"

/* The caller frees it. */
struct stream_decoder *demultiplexer_new(void);
