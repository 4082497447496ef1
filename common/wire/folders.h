/* The folders that agent frameworks and models expect. Each is a link in the image's read-only root
 * (images/python/kernel.Dockerfile) to a place in the workspace, so whatever counts, saves or
 * copies the workspace takes them in. */
#pragma once

#include "common/wire/base.h"

#define MNT_DATA "/mnt/data"
#define AGENTS_PLACE "/home/user/.workspace"
#define WORKSPACE_FOLDERS "/home/user, /workspace or " MNT_DATA

/* An engine makes the folders above a mount as root, and user code could then not write in them. So
 * a dataset at /workspace/x is mounted at this + "/workspace/x", and the guest links it in. */
#define DATASETS_PLACE "/home/user/.datasets"

static const struct conventional_folder {
    const char *path, *place;
} conventional_folders[] = {
    {MNT_DATA, "/home/user"},
    /* Not the workspace itself: the OpenAI Agents SDK archives and empties this folder, which
     * would take in datasets and packages. */
    {"/workspace", AGENTS_PLACE},
    {"/large_tool_results", "/home/user/.large_tool_results"},
    {"/conversation_history", "/home/user/.conversation_history"},
};

/* What follows `folder` in `path`, which is "" or starts with a slash. NULL if it is elsewhere. */
static inline const char *path_within(const char *path, const char *folder)
{
    const char *rest = starts_with(path, folder) ? path + strlen(folder) : NULL;

    return rest && (!*rest || *rest == '/') ? rest : NULL;
}

/* The one that `path` is at or below; or NULL. */
static inline const struct conventional_folder *conventional_folder_of(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(conventional_folders); i++) {
        if (path_within(path, conventional_folders[i].path))
            return &conventional_folders[i];
    }
    return NULL;
}
