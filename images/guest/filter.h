/* The seccomp filter that user code runs under, on top of the engine's profile. */
#pragma once

#include <stdbool.h>

/* Applies the filter to the calling process and all that it starts. */
bool filter_apply(void);
