#include "manager/engine/this_host.h"

#include "common/paths.h"

enum {
    START_TIMEOUT_MS = 120000,
    USAGE_GAP_MS = 60000,
    MOST_STARTS = 16,
    MEMORY_READING_LASTS_MS = 250
};

char *host_cpu_features(void)
{
    struct error ignored;
    scoped_free char *text = path_read("/proc/cpuinfo", 16 * MIB, NULL, &ignored);
    const char *line = text ? strstr(text, "\nflags") : NULL;

    return line ? xstrndup(line + 1, strcspn(line + 1, "\n")) : xstrdup("");
}

static int64_t memory_available_read(int64_t fallback)
{
    static const char field[] = "MemAvailable:";
    struct error ignored;
    scoped_free char *text = path_read("/proc/meminfo", 64 * KIB, NULL, &ignored);
    const char *line = text ? strstr(text, field) : NULL;

    return line ? strtoll(line + strlen(field), NULL, 10) * KIB : fallback;
}

struct engine_capacity host_capacity(int64_t memory, int64_t cpus, struct memory_reading *last)
{
    if (!last->at_ms || monotonic_ms() - last->at_ms >= MEMORY_READING_LASTS_MS)
        *last = (struct memory_reading){memory_available_read(memory), monotonic_ms()};
    /* A host gains little from more starts at once than it has cores, give or take two. */
    return (struct engine_capacity){.memory = memory,
                                    .memory_available = last->available,
                                    .millicpus = cpus * 1000,
                                    .concurrent_starts = MIN(cpus + 2, MOST_STARTS),
                                    .start_timeout_ms = START_TIMEOUT_MS,
                                    .usage_gap_ms = USAGE_GAP_MS};
}

bool host_can_place(const struct engine *engine, const struct policy *policy, struct error *err)
{
    return !policy_needs_cluster(policy) ||
           error_set(err, ERR_UNAVAILABLE,
                     "policy %s names a claim or has a \"kubernetes\" section, which %s "
                     "cannot honour; take it out, or run paddockd with --engine kubernetes",
                     policy->name, engine->name);
}
