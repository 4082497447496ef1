#include "images/guest/gauge.h"

#include <time.h>

#include "images/guest/usage.h"

static int64_t others_cpu_us(void)
{
    struct timespec own = {0};

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
    return usage_cpu_us() - (own.tv_sec * 1000000 + own.tv_nsec / 1000);
}

struct gauge gauge_start(void)
{
    return (struct gauge){.cpu_before_us = others_cpu_us(),
                          .bytes_before = usage_memory_bytes(),
                          .oom_kills_before = usage_oom_kills()};
}

void gauge_read(struct gauge *gauge)
{
    gauge->cpu_us = MAX(others_cpu_us() - gauge->cpu_before_us, 0);
    gauge->peak_bytes = MAX(gauge->peak_bytes, usage_memory_bytes() - gauge->bytes_before);
}

void gauge_finish(struct gauge *gauge, const struct child_exit *exit)
{
    gauge_read(gauge);
    gauge->cpu_us = MAX(gauge->cpu_us, exit->cpu_us);
    gauge->peak_bytes = MAX(gauge->peak_bytes, exit->peak_kb * KIB);
    gauge->has_starved = usage_oom_kills() > gauge->oom_kills_before;
}
