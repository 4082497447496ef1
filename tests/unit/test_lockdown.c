/* The lock-down under runtimes that the end-to-end tests cannot have. */
#include "manager/engine/docker/request.h"
#include "manager/sandbox/lockdown.h"
#include "tests/unit/unit.h"

/* The container's RLIMIT_NPROC for a policy of 100 pids, or -1. */
static int64_t process_rlimit(const char *runtime, int64_t *cgroup_limit)
{
    scoped_free char *text = xasprintf("image: i\nruntime: %s\nlimits: {pids: 100}\n", runtime);
    struct error err;
    struct policy *policy = policy_parse("p", "p.yaml", text, strlen(text), &err);
    struct sandbox_spec spec = {.instance = "i", .image_id = "i", .policy = policy};
    struct sandbox_plan plan = lockdown_plan(&spec, 2000);
    scoped_json *request = docker_create_request(&plan, &(struct docker_info){0});
    json_t *host = json_object_get(request, "HostConfig"), *limit;
    size_t index;

    lockdown_plan_clear(&plan);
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
