/* Replies of engines that the end-to-end tests cannot have. */
#include "manager/engine/docker_info.h"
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
    scoped_json *summary = docker_info_summarise(NULL, info, "1.52");
    return json_dumps(json_object_get(summary, "cannot_enforce"), 0);
}

#define UNCONFINED "\"SecurityOptions\": [\"name=seccomp,profile=unconfined\"]"

static void a_missing_guard_is_named_with_its_fix(void **state)
{
    static const char *const cases[][2] = {
        {"{\"CgroupVersion\": \"2\", \"CgroupDriver\": \"systemd\"}", "[]"},
        {"{\"SwapLimit\": false}", "swapaccount=1"},
        {"{\"SecurityOptions\": []}", "seccomp profile"},
        {"{\"ServerVersion\": \"20.10.24\", " UNCONFINED "}", "seccomp profile"},
        {"{\"ServerVersion\": \"27.4.0\", " UNCONFINED "}", "[]"},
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
    scoped_json *starved = docker_events_summarise("{\"Action\": \"oom\"}\n" DIED("137"));
    scoped_json *expired = docker_events_summarise("\x1e{\"Action\": \"oom\"}\n\x1e" DIED("0"));
    scoped_json *killed =
        docker_events_summarise("{\"Action\": \"oom\"}{\"Action\": \"kill\"}" DIED("137"));

    assert_true(json_get_flag(starved, "out_of_memory"));
    assert_false(json_get_flag(expired, "out_of_memory") || json_get_flag(killed, "out_of_memory"));
    assert_int_equal(json_get_integer(expired, "exit_code", -1), 0);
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
