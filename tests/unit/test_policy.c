#include "common/units.h"
#include "manager/policy/config.h"
#include "manager/policy/sizing.h"
#include "manager/policy/tighten.h"
#include "tests/unit/unit.h"

#define IMAGE "image: paddock/python:3.13\n"

static struct policy *parse(const char *text, struct error *err)
{
    return policy_parse("p", "p.yaml", text, strlen(text), err);
}

static void assert_limits_equal(const struct limits *a, const struct limits *b)
{
    assert_memory_equal(a, b, offsetof(struct limits, workspace_on_disk) + sizeof(bool));
}

static void every_key_is_read(void **state)
{
    struct error err;
    struct policy *policy = parse(
        "\xEF\xBB\xBF" IMAGE "version: 1\r\nruntime: runsc\npool: {warm: 3, max: 9, wait: 1m30s}\n"
        "limits: {memory: 1.5GiB, cpus: 0.25, pids: 99, workspace: 200MB, output: 10000,\n"
        "         results: 1 MiB, execution: &t 90s, idle: *t, lifetime: 2d}\n"
        "python: {preload: [a.b], allowed_imports: [], wheelhouse: /w/, snapshot: false,\n"
        "         standby: true}\nstorage: {keep: 30d, workspace: disk}\n"
        "datasets: [{host: /srv/a b, at: /data}]\naudit: {code: full}\n",
        &err);
    struct limits limits = {1536 * MIB, 200000000, 10000, MIB,       250,
                            99,         90000,     90000, 172800000, true};

    assert_non_null(policy);
    assert_limits_equal(&policy->limits, &limits);
    assert_true(policy->standby && policy->keep_ms == 30 * INT64_C(86400000));
    assert_true(policy->warm == 3 && policy->max == 9 && policy->wait_ms == 90000);
    assert_true(policy->audit_code && !policy->snapshot && policy->allowed_imports);
    assert_string_equal(policy->wheelhouse->host, "/w");
    assert_int_equal(policy->datasets.count, 1);
    assert_string_equal(policy->datasets.items[0].source.host, "/srv/a b");
    assert_string_equal(policy->datasets.items[0].at, "/data");

    struct policy *copy = policy_copy(policy);
    assert_true(policy_same_container(policy, copy));
    copy->limits.workspace_on_disk = false;
    assert_false(policy_same_container(policy, copy));
    copy->limits.workspace_on_disk = true;
    copy->datasets.items[0].source.host[1] = 'x';
    assert_false(policy_same_container(policy, copy));
    policy_release(copy);

    scoped_json *described = limits_describe(&limits);
    struct limits read_back = limits_from_description(described);
    assert_limits_equal(&read_back, &limits);
    policy_release(policy);
}

static void a_mistake_gives_its_file_line_and_fix(void **state)
{
    static const char *const cases[][2] = {
        {"", "p.yaml:1: the file is empty"},
        {"pool: {warm: 1}", "p.yaml:1: image is missing"},
        {IMAGE "limts: {}", "p.yaml:2: unknown key \"limts\"; did you mean \"limits\"?"},
        {IMAGE "memory: 1GiB", "put it under \"limits\""},
        {IMAGE "limits:\n  cpus: 1\n  mem: 1GiB",
         "p.yaml:4: unknown key \"mem\"; did you mean \"memory\"?"},
        {IMAGE "limits: {memory: 512m}", "did you mean \"512MiB\"?"},
        {IMAGE "limits: {memory: 512}", "must be from 72 MiB"},
        {IMAGE "limits: {idle: 40}", "a duration such as"},
        {IMAGE "limits: {idle: 40min}", "did you mean \"40m\"?"},
        {IMAGE "limits: {cpus: nan}", "cpus must be a number"},
        {IMAGE "limits: {pids: -1}", "whole number from 16"},
        {IMAGE "limits: {memory: 1GiB,\n workspace: 1GiB}", "p.yaml:3: files count as memory"},
        {IMAGE "pool: {warm: 5, max: 4}", "warm (5) is more than max (4)"},
        {IMAGE "pool: {wait: 5s, max_wait: 4s}", "raise max_wait or lower wait"},
        {IMAGE "image: other", "p.yaml:2: \"image\" is given twice"},
        {IMAGE "privileged: true", "unknown key \"privileged\"; choose among image, version"},
        {IMAGE "pool: {wram: 1}", "did you mean \"warm\"?"},
        {IMAGE "limits: {max_memory: 1GiB}", "did you mean \"memory\"?"},
        {IMAGE "limits: {disk: 1GiB}", "choose among memory, cpus"},
        {IMAGE "python: {preload: [scikit-learn]}", "not a module name"},
        {IMAGE "python: {preload: numpy}", "must be a list"},
        {IMAGE "datasets: [{host: /a, at: /opt/paddock}]", "at must be under"},
        {IMAGE "datasets: [{host: /a, at: /data/../opt}]", "absolute path"},
        {IMAGE "datasets: [{host: /a, claim: a, at: /data}]", "a host or a claim; keep one"},
        {IMAGE "datasets: [{host: /a, path: b, at: /data}]", "add that claim"},
        {IMAGE "datasets: [{claim: a, path: b/../.., at: /data}]", "inside the claim"},
        {IMAGE "datasets: [{claim: Sales, at: /data}]", "not a claim's name"},
        {IMAGE "python: {wheelhouse: {path: wheels}}", "or {claim: NAME}"},
        {IMAGE "node_selector: {pool: a}", "put it under \"kubernetes\""},
        {IMAGE "kubernetes: {nodeSelector: {pool: a}}", "node_selector"},
        {IMAGE "kubernetes: {node_selector: [a]}", "must be labels"},
        {IMAGE "kubernetes: {node_selector: {a: b, a: c}}", "given twice"},
        {IMAGE "kubernetes: {tolerations: [{key: a, operator: exists}]}", "Equal or Exists"},
        {IMAGE "kubernetes: {tolerations: [{key: a, effect: Never}]}", "effect must be"},
        {IMAGE "kubernetes: {tolerations: [{value: a}]}", "has a key and a value"},
        {IMAGE "kubernetes: {tolerations: [{key: a, tolerationSeconds: 5}]}", "NoExecute"},
        {IMAGE "kubernetes: {cpu_request: 2}", "more than limits.cpus"},
        {IMAGE "kubernetes: {cpu_request: 100m}", "cpu_request must be a number"},
        {IMAGE "kubernetes: {pull_secrets: [a/b]}", "not a secret's name"},
        {IMAGE "storage: {workspace: ssd}", "must be memory or disk"},
        {IMAGE "storage: {workspace: 20GiB}", "its size goes under \"limits\""},
        {IMAGE "storage: {keep: 30}", "a duration such as"},
        {IMAGE "storage: {keep: 0s}", "must be from 1s"},
        {IMAGE "keep: 30d", "put it under \"storage\""},
        {IMAGE "python: {standby: maybe}", "true or false"},
        {IMAGE "version: 2", "upgrade Paddock"},
        {IMAGE "---\n" IMAGE, "one document"},
        {IMAGE "limits: {", "not valid YAML"},
        {IMAGE "pool: [[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]", "16 levels"},
        {IMAGE "pool: &a {warm: *a}", "warm needs one value"},
        {"image: ../containers/json?", "not an image name"},
        {"image: \"a\\e[2J\"", "control character"},
    };
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(parse(cases[i][0], &err));
        assert_contains(err.text, cases[i][1]);
    }
}

static void aliases_are_limited(void **state)
{
    char text[2048] = IMAGE "python: {preload: [&a x", *end = text + strlen(text);
    struct error err;

    for (int i = 0; i < 257; i++, end += 4)
        memcpy(end, ", *a]}", 7);
    assert_null(parse(text, &err));
    assert_contains(err.text, "256 aliases");
}

static void full_mounts_always_leave_room_for_a_kernel(void **state)
{
    struct error err;
    struct policy *policy = parse(IMAGE "limits: {memory: 4GiB, workspace: 4028MiB}", &err);

    for (int64_t memory = LEAST_MEMORY; memory <= 4 * GIB; memory += 8 * MIB) {
        struct policy *sized =
            memory < 4 * GIB ? policy_with_memory(policy, memory) : policy_retain(policy);
        struct mounts mounts = policy_mounts(sized);
        assert_true(mounts.workspace > 0 && mounts.tmp > 0 && mounts.shm > 0); /* 0 is unlimited */
        assert_true(mounts.workspace + mounts.tmp + mounts.shm + 64 * MIB <= memory);
        policy_release(sized);
    }
    policy_release(policy);
}

static void nothing_is_kept_or_put_on_disk_unless_the_policy_says_so(void **state)
{
    struct error err;
    struct policy *policy = parse(IMAGE, &err);

    assert_false(policy->keep_ms || policy->standby || policy->limits.workspace_on_disk);
    policy_release(policy);
}

static void a_workspace_on_disk_takes_no_memory(void **state)
{
    struct error err;
    struct policy *policy = parse(IMAGE "storage: {workspace: disk}", &err);
    struct policy *smaller = policy_with_memory(policy, LEAST_MEMORY);
    struct mounts mounts = policy_mounts(smaller);

    assert_true(policy->limits.workspace == 10 * GIB && smaller->limits.workspace == 10 * GIB);
    assert_true(policy_fits_in(policy, GIB));
    assert_true(mounts.workspace == 0 && mounts.tmp > 0 && mounts.shm > 0);
    assert_true(mounts.tmp + mounts.shm + 64 * MIB <= LEAST_MEMORY);
    policy_release(smaller);
    policy_release(policy);
}

static void allowed_imports_only_narrow(void **state)
{
    struct error err;
    struct policy *policy = parse(IMAGE "python: {allowed_imports: [os, xml.dom]}", &err);
    static const struct {
        const char *module;
        bool permitted;
    } cases[] = {{"os", true}, {"os.path", true}, {"ossaudiodev", false}, {"xml", false}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped_json *wanted = json_pack("[s]", cases[i].module);
        assert_int_equal(
            policy_permits(policy, &(struct tightening){.allowed_imports = wanted}, &err),
            cases[i].permitted);
    }
    assert_contains(err.text, "[\"os\", \"xml.dom\"]");
    policy_release(policy);
}

static void a_tenants_mistake_gives_its_line(void **state)
{
    static const char *const cases[][2] = {
        {"a: {policies: [p]}\nb: {policies: [pp]}",
         "t.yaml:2: there is no policy \"pp\"; did you mean \"p\"?"},
        {"a: {limits: {sessions: 1}}", "has no policies"},
        {"admin: {policies: [p]}", "cannot name a tenant"},
        {"a: {policies: [p], limits: {rate: 1}}", "unknown key \"rate\""},
        {"a: {policies: [p]}\na: {policies: [p]}", "given twice"},
        {"a: {policies: [p], limits: {storage: 10}}", "must be from 1 MiB"},
        {"- a", "expected tenants by name"},
    };
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config *config = xcalloc(1, sizeof *config);
        config->policy_count = 1;
        config->policies = xcalloc(config->policy_count, sizeof *config->policies);
        config->policies[0] = parse(IMAGE, &err);
        assert_false(
            config_parse_tenants(config, "t.yaml", cases[i][0], strlen(cases[i][0]), &err));
        assert_contains(err.text, cases[i][1]);
        config_free(config);
    }
}

static void units_read_and_print(void **state)
{
    int64_t ms;

    assert_string_equal(size_text(1536 * MIB).text, "1.5 GiB");
    assert_string_equal(duration_text(90000).text, "90s");
    assert_string_equal(duration_text(86400000).text, "1d");
    assert_true(time_parse("2026-03-01T01:00:00.25+01:00", &ms));
    assert_string_equal(time_text(ms).text, "2026-03-01T00:00:00.250Z");
    assert_false(time_parse("2026-03-01T01:00", &ms) || size_parse("99999999999TiB", &ms));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_is_read),
        cmocka_unit_test(a_mistake_gives_its_file_line_and_fix),
        cmocka_unit_test(aliases_are_limited),
        cmocka_unit_test(full_mounts_always_leave_room_for_a_kernel),
        cmocka_unit_test(nothing_is_kept_or_put_on_disk_unless_the_policy_says_so),
        cmocka_unit_test(a_workspace_on_disk_takes_no_memory),
        cmocka_unit_test(allowed_imports_only_narrow),
        cmocka_unit_test(a_tenants_mistake_gives_its_line),
        cmocka_unit_test(units_read_and_print),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
