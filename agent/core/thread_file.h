/* A thread's thread.json, version 1. A field marked ? may be absent.
 *
 *   {"version", "created_at", "updated_at", "data_folder"?, "out_folder"?, "charts_folder"?,
 *    "software"?, "instructions"?, "system",
 *    "sandbox": {"session"?, "policy"?, "container"?, "needs_put_back"?, "news"?,
 *                "uploads"?: {PATH: {"name", "size", "modified_ms", "digest"?, "root"}},
 *                "made"?: {PATH: the copy's name, or null}},
 *    "messages": [STEP]}
 *
 *   STEP: {"role", "text", "news"?, "shortened"?, "omitted"?}, and by its role
 *     user       "automatic"?, "today"?, "listing"?
 *     assistant  "calls": [{"id", "name", "arguments", "problem"?}], "model", "raw"?,
 *                "replay"?: {"form", "raw"}, for a form that an older agentctl would misread,
 *                "binding"?, "history_edited"?, "usage": {"input_tokens", "output_tokens"}
 *     tool       "id", "name", "failed", "saved"?, "charts"?: [CHART],
 *                "cell"?: {"status", "stdout", "stderr", "results": [{"text", "chart"?: CHART}],
 *                          "error", "duration_ms"}
 *   CHART: {"mime", "copy", "path", "thumbnail"?: {"mime", "copy"}}
 *
 * Any other field of the thread or of a step, which a later agentctl may add, is kept as it is. */
#pragma once

#include "agent/core/thread.h"

/* Fills a thread that has only its name and folder. ERR_NOT_FOUND if there is no file. */
bool thread_file_read(struct thread *thread, struct error *err);

bool thread_file_write(const struct thread *thread, struct error *err);

/* A new STEP for people and their scripts: without "raw", or what the context has left out. */
json_t *step_report(const struct step *step);
