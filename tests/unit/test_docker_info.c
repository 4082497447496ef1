/* Replies of engines that the end-to-end tests cannot have. */
#include "manager/engine/docker/info.h"
#include "tests/unit/unit.h"

static int version_for(const char *newest, const char *oldest)
{
    scoped_json *reply = json_pack("{s:s,s:s}", "ApiVersion", newest, "MinAPIVersion", oldest);
    struct error err;

    return docker_version_choose(reply, &err);
}

static void the_version_is_one_that_both_sides_speak(void **state)
{
    assert_int_equal(version_for("1.40", "1.12"), -1);
    assert_int_equal(version_for("1.41", "1.12"), 41);
    assert_int_equal(version_for("1.60", "1.44"), 52);
    assert_int_equal(version_for("1.70", "1.60"), 60);
}

/* What an engine with every controller cannot enforce, once these fields differ. */
static char *unenforceable(const char *fields)
{
    scoped_json *info =
        json_pack("{s:b,s:b,s:b,s:b,s:[s]}", "MemoryLimit", 1, "SwapLimit", 1, "CpuCfsQuota", 1,
                  "PidsLimit", 1, "SecurityOptions", "name=seccomp,profile=builtin");

    json_object_update_new(info, json_loads(fields, 0, NULL));
    struct docker_info read = docker_info_read(NULL, info);
    char *what = xstrdup(read.cannot_enforce ? read.cannot_enforce : "nothing");
    docker_info_clear(&read);
    return what;
}

#define UNCONFINED "\"SecurityOptions\": [\"name=seccomp,profile=unconfined\"]"

static void a_missing_guard_is_named_with_its_fix(void **state)
{
    static const char *const cases[][2] = {
        {"{\"CgroupVersion\": \"2\", \"CgroupDriver\": \"systemd\"}", "nothing"},
        {"{\"SwapLimit\": false}", "swapaccount=1"},
        {"{\"SecurityOptions\": []}", "seccomp profile"},
        {"{\"ServerVersion\": \"20.10.24\", " UNCONFINED "}", "seccomp profile"},
        {"{\"ServerVersion\": \"27.4.0\", " UNCONFINED "}", "nothing"},
        {"{\"CgroupDriver\": \"none\", \"SecurityOptions\": [\"name=seccomp\", \"name=rootless\"]}",
         "rootless engine needs cgroup v2"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped_free char *found = unenforceable(cases[i][0]);
        assert_contains(found, cases[i][1]);
    }
    assert_true(
        docker_warning_drops_a_limit("Your kernel does not support swap limit capabilities"));
    assert_false(
        docker_warning_drops_a_limit("IPv4 forwarding is disabled. Networking will not work."));
}

#define DIED(code)                                                                                 \
    "{\"Action\": \"die\", \"Actor\": {\"Attributes\": {\"exitCode\": \"" code "\"}}}\n"

static void an_old_oom_event_does_not_explain_a_later_end(void **state)
{
    struct container_fate starved = docker_fate_read("{\"Action\": \"oom\"}\n" DIED("137"));
    struct container_fate expired = docker_fate_read("\x1e{\"Action\": \"oom\"}\n\x1e" DIED("0"));
    struct container_fate killed =
        docker_fate_read("{\"Action\": \"oom\"}{\"Action\": \"kill\"}" DIED("137"));

    assert_int_equal(starved.state, CONTAINER_OUT_OF_MEMORY);
    assert_int_equal(killed.state, CONTAINER_KILLED);
    assert_int_equal(expired.state, CONTAINER_EXITED);
    assert_int_equal(expired.exit_code, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_version_is_one_that_both_sides_speak),
        cmocka_unit_test(a_missing_guard_is_named_with_its_fix),
        cmocka_unit_test(an_old_oom_event_does_not_explain_a_later_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
