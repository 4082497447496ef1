/* The lock-down under runtimes that the end-to-end tests cannot have. */
#include "manager/engine/lockdown.h"
#include "tests/unit/unit.h"

/* The container's RLIMIT_NPROC for a policy of 100 pids, or -1. */
static int64_t process_rlimit(const char *runtime, int64_t *cgroup_limit)
{
    scoped_free char *text = xasprintf("image: i\nruntime: %s\nlimits: {pids: 100}\n", runtime);
    struct error err;
    struct policy *policy = policy_parse("p", "p.yaml", text, strlen(text), &err);
    struct container_spec spec = {.instance = "i", .image_id = "i", .policy = policy};
    scoped_json *info = json_pack("{s:i}", "cpus", 2);
    scoped_json *request = lockdown_request(&spec, info);
    json_t *host = json_object_get(request, "HostConfig"), *limit;
    size_t index;

    policy_release(policy);
    *cgroup_limit = json_get_integer(host, "PidsLimit", -1);
    json_array_foreach(json_object_get(host, "Ulimits"), index, limit) {
        if (equal(json_get_text(limit, "Name", NULL), "nproc"))
            return json_get_integer(limit, "Hard", -1);
    }
    return -1;
}

static void only_gvisor_counts_processes_inside(void **state)
{
    int64_t cgroup_limit;

    assert_int_equal(process_rlimit("runc", &cgroup_limit), -1);
    assert_int_equal(cgroup_limit, 100);
    assert_int_equal(process_rlimit("runsc-kvm", &cgroup_limit), 100);
    assert_int_equal(cgroup_limit, 800);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_gvisor_counts_processes_inside)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
