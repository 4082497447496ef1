/* A file or a folder, as replies and events describe it. */
#pragma once

#include <sys/stat.h>

#include "common/wire/json.h"

/* The extended attributes that requests can set, and entries show, without this prefix. */
#define ATTRIBUTE_PREFIX "user."

/* A new {name, path, type, size, mode, uid, modified_ms, target?, target_type?, attributes?}. */
json_t *entry_describe(const char *path, const struct stat *status);
