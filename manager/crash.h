#pragma once

/* From now on, a fatal signal writes one last log line, with the stack that led to it, and then
 * ends the process as it would have. */
void crash_report_install(void);
