#pragma once

#include "common/wire/base.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Unlike assert(), no build turns it off. */
#define require(condition) ((condition) ? (void)0 : abort())
