/* One line per event on standard error, in logfmt:
 *
 *   log_info("session.started", "session", id, "policy", name);
 *   time=2026-01-01T09:30:00.000Z level=info event=session.started session=... policy=analysis
 *
 * The arguments after the event are pairs of strings. A pair with a NULL value is left out.
 * Values are quoted and escaped, so no text can break a line or reach the terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum log_level { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR };

/* Takes "debug", "info", "warn" or "error". */
bool log_set_level(const char *name);

void log_event(enum log_level level, const char *event, ...) __attribute__((sentinel));

#define log_debug(...) log_event(LOG_LEVEL_DEBUG, __VA_ARGS__, NULL)
#define log_info(...) log_event(LOG_LEVEL_INFO, __VA_ARGS__, NULL)
#define log_warn(...) log_event(LOG_LEVEL_WARN, __VA_ARGS__, NULL)
#define log_error(...) log_event(LOG_LEVEL_ERROR, __VA_ARGS__, NULL)
