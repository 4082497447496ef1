#include "manager/sandbox/reply_program.h"

const char *const case_status_names[CASE_STATUS_COUNT] = {
    [CASE_OK] = "ok",
    [CASE_ERROR] = "error",
    [CASE_CRASHED] = "crashed",
    [CASE_TIMEOUT] = "timeout",
    [CASE_CPU_TIMEOUT] = "cpu_timeout",
    [CASE_OUT_OF_MEMORY] = "out_of_memory",
};

struct case_report reply_case_report(const json_t *reply)
{
    return (struct case_report){
        .status = name_index(case_status_names, CASE_STATUS_COUNT,
                             json_get_text(reply, "status", NULL), CASE_CRASHED),
        .exit = reply_command_exit(reply),
        .truncated = json_get_flag(reply, "truncated"),
        .duration_ms = reply_amount(reply, "duration_ms", INT32_MAX),
        .cpu_ms = reply_amount(reply, "cpu_ms", INT32_MAX),
        .peak_memory_mb = (reply_amount(reply, "peak_kb", INT32_MAX) + 1023) / 1024,
        .sandbox_cpu_us = reply_amount(reply, "cpu_us", INT64_MAX)};
}
