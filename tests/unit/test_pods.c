/* What happens to pods that the test cluster cannot bring about. */
#include <sodium.h>

#include "manager/engine/kubernetes/status.h"
#include "tests/unit/fake_daemon.h"
#include "tests/unit/unit.h"

#define ENDED(fields)                                                                              \
    "{'containerStatuses': [{'name': 'mesh', 'state': {'running': {}}},"                           \
    " {'name': 'sandbox', 'state': {'terminated': {" fields "}}}]}"
#define DISRUPTED "'conditions': [{'type': 'DisruptionTarget', 'status': 'True', 'message': 'vip'}]"

static struct pod_status status_of(const char *report, bool is_deleted)
{
    scoped_free char *text = xasprintf("{'spec': {'nodeName': 'n1'}, 'status': %s}", report);

    for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    scoped_json *pod = json_loads(text, 0, NULL);
    assert_non_null(pod);
    return pod_status_read(pod, is_deleted);
}

static void each_end_is_told_apart(void **state)
{
    static const struct {
        const char *report;
        bool is_deleted;
        enum container_state state;
        const char *why;
    } cases[] = {
        {"{'phase': 'Failed', 'reason': 'Evicted', 'message': 'low on memory'}", false,
         CONTAINER_EVICTED, "evicted from node n1: low on memory"},
        {"{" DISRUPTED "}", true, CONTAINER_EVICTED, "evicted from node n1: vip"},
        {ENDED("'exitCode': 255, 'reason': 'Unknown'"), false, CONTAINER_EVICTED, "n1 restarted"},
        {ENDED("'exitCode': 137, 'reason': 'OOMKilled'"), false, CONTAINER_OUT_OF_MEMORY, NULL},
        {ENDED("'exitCode': 0, 'reason': 'OOMKilled'"), false, CONTAINER_EXITED, NULL},
        {ENDED("'exitCode': 137, 'reason': 'Error'"), false, CONTAINER_KILLED, NULL},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pod_status status = status_of(cases[i].report, cases[i].is_deleted);
        assert_int_equal(status.stage, POD_ENDED);
        assert_int_equal(status.state, cases[i].state);
        if (cases[i].why)
            assert_contains(status.why, cases[i].why);
        pod_status_clear(&status);
    }
}

static void a_disruption_that_may_be_called_off_ends_nothing(void **state)
{
    struct pod_status status = status_of(
        "{" DISRUPTED ", 'containerStatuses': [{'name': 'sandbox', 'state': {'running': {}}}]}",
        false);

    assert_int_equal(status.stage, POD_RUNNING);
    pod_status_clear(&status);
}

static void opened(struct session *session, const struct error *err, void *arg)
{
    *(struct error *)arg = err ? *err : (struct error){.text = "opened"};
}

static struct error outcome_of(struct fake_daemon *daemon, const char *policy)
{
    struct error outcome = {0};

    assert_non_null(session_open(daemon->sessions, &(struct caller){.tenant = DEFAULT_TENANT},
                                 &(struct session_options){.policy = policy}, opened, &outcome,
                                 &outcome));
    while (!*outcome.text)
        fake_daemon_turn(daemon);
    return outcome;
}

static void a_network_policy_is_refused_where_there_is_no_loopback(void **state)
{
    struct fake_daemon daemon;

    fake_daemon_init(&daemon, 0, 1);
    daemon.fake.lacks_loopback = true;
    fake_daemon_write(&daemon, "closed.yaml", "image: i\npool: {warm: 0}");
    fake_daemon_write(&daemon, "open.yaml",
                      "image: i\npool: {warm: 0}\nnetwork: {allow: [a.example]}");
    fake_daemon_start(&daemon);
    struct error closed = outcome_of(&daemon, "closed"), open = outcome_of(&daemon, "open");
    assert_string_equal(closed.text, "opened");
    assert_contains(open.text, "network needs loopback");
    fake_daemon_stop(&daemon);
    fake_daemon_clear(&daemon);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_end_is_told_apart),
        cmocka_unit_test(a_disruption_that_may_be_called_off_ends_nothing),
        cmocka_unit_test(a_network_policy_is_refused_where_there_is_no_loopback),
    };

    return sodium_init() < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
