/* What a policy lets a sandbox reach. Nothing here opens a socket. */
#include "manager/policy/briefing.h"
#include "tests/unit/unit.h"

#define IMAGE "image: paddock/python:3.13\n"
#define NETWORK(keys) IMAGE "network: {" keys "}"

static struct policy *parse(const char *text, struct error *err)
{
    return policy_parse("p", "p.yaml", text, strlen(text), err);
}

static bool is_dialled(const char *text, const char *private_range, struct error *err)
{
    struct address address;
    struct range range;

    assert_true(address_parse(text, &address));
    assert_true(!private_range || range_parse(private_range, &range, err));
    return address_judge(&address, (struct ranges){&range, private_range != NULL}, err);
}

static void public_addresses_pass(void **state)
{
    static const char *const addresses[] = {
        "1.0.0.0",         "9.255.255.255",  "11.0.0.0",   "100.63.255.255",  "100.128.0.0",
        "169.253.255.255", "172.15.255.255", "172.32.0.0", "223.255.255.255", "::ffff:11.0.0.1",
        "2001:200::1",     "2003::1",        "2a00::1"};
    struct error err;

    for (size_t i = 0; i < COUNT_OF(addresses); i++)
        assert_true(is_dialled(addresses[i], NULL, &err));
}

static void private_addresses_need_their_range(void **state)
{
    static const char *const cases[][2] = {
        {"10.20.1.2", "10.20.0.0/16"},
        {"::ffff:10.20.1.2", "10.20.0.0/16"},
        {"::ffff:a14:102", "10.20.1.2"},
        {"172.31.255.255", "172.16.0.0/12"},
        {"192.168.0.1", "0.0.0.0/0"},
        {"127.0.0.1", "127.0.0.0/8"},
        {"198.19.0.1", "198.18.0.0/15"},
        {"203.0.113.1", "203.0.113.0/24"},
        {"::1", "::1"},
        {"fd12::1", "fd12::/16"},
        {"fec0::1", "::/0"},
        {"2001:db8::1", "2001:db8::/32"},
    };
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(is_dialled(cases[i][0], cases[i][1], &err));
        assert_false(is_dialled(cases[i][0], NULL, &err));
        assert_false(is_dialled(cases[i][0], "10.21.0.0/16", &err));
        assert_contains(err.text, "private_ranges");
    }
    assert_false(is_dialled("10.0.0.1", "::/0", &err));
    assert_false(is_dialled("fd12::1", "0.0.0.0/0", &err));
}

static void some_addresses_never_pass(void **state)
{
    static const char *const cases[][2] = {
        {"169.254.169.254", "link-local"},
        {"::ffff:169.254.169.254", "link-local"},
        {"fe80::1", "link-local"},
        {"100.100.100.200", "carrier-grade"},
        {"64:ff9b::b00:1", "NAT64"},
        {"64:ff9b:1::1", "NAT64"},
        {"2002:b00:1::", "6to4"},
        {"192.88.99.1", "6to4"},
        {"2001:0:1::1", "Teredo"},
        {"0.0.0.0", "unspecified"},
        {"::", "reserved"},
        {"::11.0.0.1", "reserved"},
        {"::ffff:0:11.0.0.1", "reserved"},
        {"192.0.0.192", "reserved"},
        {"224.0.0.1", "multicast"},
        {"255.255.255.255", "reserved"},
        {"ff02::1", "multicast"},
        {"fd00:ec2::254", "metadata"},
        {"fd20:ce::254", "metadata"},
        {"168.63.129.16", "metadata"},
    };
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(is_dialled(cases[i][0], "0.0.0.0/0", &err));
        assert_false(is_dialled(cases[i][0], "::/0", &err));
        assert_false(is_dialled(cases[i][0], cases[i][0], &err));
        assert_contains(err.text, cases[i][1]);
    }
}

static void a_mistake_gives_its_line_and_fix(void **state)
{
    static const char *const cases[][2] = {
        {IMAGE "network:\n  allow:\n    - a.com\n    - https://b.com/x",
         "p.yaml:5: \"https://b.com/x\" is not a host; write only the name"},
        {NETWORK("allow: pypi.org"), "must be a list"},
        {NETWORK("allow: ['*']"), "only a leading"},
        {NETWORK("allow: ['a.*.com']"), "only a leading"},
        {NETWORK("allow: ['*example.com']"), "only a leading"},
        {NETWORK("allow: ['*.com']"), "com is a public suffix"},
        {NETWORK("allow: ['*.CO.uk.']"), "co.uk is a public suffix"},
        {NETWORK("allow: ['*.github.io']"), "public suffix"},
        {NETWORK("allow: ['*.10.0.0.1']"), "needs a domain name"},
        {IMAGE "network:\n  allow:\n    - *.example.com", "in quotes"},
        {NETWORK("allow: ['a.com:0']"), "from 1 to 65535"},
        {NETWORK("allow: ['a.com:*']"), "only a leading"},
        {NETWORK("allow: ['a.com b.com']"), "write one name"},
        {NETWORK("allow: [b\xC3\xBC"
                 "cher.de]"),
         "xn--"},
        {NETWORK("allow: [010.0.0.1]"), "is not a host"},
        {NETWORK("private_ranges: [10.20.0.1/16]"), "does not begin its range"},
        {NETWORK("private_ranges: [10.0.0.0/33]"), "not a range"},
        {NETWORK("private_ranges: [169.254.169.254]"), "link-local"},
        {NETWORK("allow: [10.0.0.0/8]"), "under private_ranges"},
        {NETWORK("allow: [10.1.2.3]"), "would always be refused"},
        {NETWORK("services: {a: {url: 'postgres://u:hush@a/x'}}"), "address: HOST:PORT"},
        {IMAGE "python: {index: 'https://pypi.org/'}", "/simple; write that"},
        {NETWORK("previews: true"), "private or public"},
        {NETWORK("services: [db]"), "give each a name"},
        {NETWORK("services: {db: {}}"), "either an address"},
        {NETWORK("services: {db: {address: 'a:1', url: 'http://a'}}"), "either an address"},
        {NETWORK("services: {db: {address: db.internal}}"), "needs a port"},
        {NETWORK("services: {db: {address: 'postgres://u:hush@db'}}"), "only HOST:PORT"},
        {NETWORK("services: {db: {address: 'a:1', headers_file: /a}}"), "only to an HTTP service"},
        {NETWORK("services: {'my db': {address: 'a:1'}}"), "cannot name a service"},
        {NETWORK("services: {a-b: {address: 'a:1'}, a_b: {address: 'a:2'}}"), "rename one"},
        {NETWORK("services: {a: {url: crm.internal}}"), "must begin with https://"},
        {NETWORK("services: {a: {url: 'https://u:hush@a'}}"), "headers_file"},
        {NETWORK("services: {a: {url: 'https://a/?key=hush'}}"), "may not have a query"},
        {IMAGE "python: {index: 'https://pypi.org/simple'}",
         "p.yaml:2: index allows no host by itself; add pypi.org and files.pythonhosted.org"},
        {IMAGE "allow: [a.com]", "put it under \"network\""},
    };
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(parse(cases[i][0], &err));
        assert_contains(err.text, cases[i][1]);
        assert_null(strstr(err.text, "hush"));
    }
}

/* Saved sessions hold these in their connection strings. */
static void a_service_keeps_its_port_and_an_index_leads_to_it(void **state)
{
    struct error err;
    struct policy *policy =
        parse(NETWORK("services: {warehouse: {address: 'db:5432'}, team-mirror: {url: "
                      "'https://m/pypi/'}}") "\npython: {index: 'https://M:443/pypi/simple/'}",
              &err);
    scoped_reach reach = reach_of(policy, NULL);
    scoped_json *variables = reach_environment(&reach);

    assert_string_equal(json_get_text(variables, "PADDOCK_SERVICE_WAREHOUSE", ""),
                        "127.0.0.1:24916");
    assert_string_equal(json_get_text(variables, "PADDOCK_SERVICE_TEAM_MIRROR", ""),
                        "127.0.0.1:21848");
    assert_string_equal(json_get_text(variables, "PIP_INDEX_URL", ""),
                        "http://127.0.0.1:21848/simple");
    assert_null(json_object_get(variables, "https_proxy"));
    policy_release(policy);
}

static const char *any_of(const char *const *texts, size_t count, unsigned *seed)
{
    return texts[(size_t)rand_r(seed) % count];
}

static json_t *some_rules(unsigned *seed)
{
    static const char *const rules[] = {
        "a.com",     "a.com:80", "*.a.com",         "*.a.com:80",         "x.a.com",
        "*.x.a.com", "b.com",    "*.amazonaws.com", "x.s3.amazonaws.com", "*.x.s3.amazonaws.com"};
    json_t *list = json_array();

    for (int count = rand_r(seed) % 4; count > 0; count--)
        json_array_append_new(list, json_string(any_of(rules, COUNT_OF(rules), seed)));
    return list;
}

static bool any_names(const json_t *rules, const struct endpoint *host)
{
    struct endpoint rule;
    struct error err;

    for (size_t i = 0; i < json_array_size(rules); i++) {
        assert_true(rule_parse(json_string_value(json_array_get(rules, i)), ANY_PORT, &rule, &err));
        if (rule_covers(&rule, host))
            return true;
    }
    return false;
}

/* Even one that was made for another policy, as a saved session's may have been. */
static void a_narrowing_never_widens(void **state)
{
    static const char *const hosts[] = {"a.com",
                                        "x.a.com",
                                        "y.x.a.com",
                                        "xa.com",
                                        "b.com",
                                        "x.s3.amazonaws.com",
                                        "y.x.s3.amazonaws.com"};
    unsigned seed = 14;
    int allowed_count = 0;
    struct error err;

    for (int round = 0; round < 5000; round++) {
        scoped_json *given = some_rules(&seed);
        scoped_free char *list = json_dumps(given, 0);
        scoped_free char *text = xasprintf(NETWORK("allow: %s"), list);
        struct policy *policy = parse(text, &err);
        scoped_json *narrowing = json_pack("{s:o}", "deny", some_rules(&seed));
        json_object_set_new(narrowing, "allow", some_rules(&seed));
        scoped_reach whole = reach_of(policy, NULL);
        scoped_reach narrow = reach_of(policy, narrowing);
        struct endpoint host = {.port = rand_r(&seed) % 2 ? HTTP_PORT : HTTPS_PORT};

        copy_text(host.host, sizeof host.host, any_of(hosts, COUNT_OF(hosts), &seed));
        bool may_be_allowed = reach_allows_host(&whole, &host, &err) &&
                              any_names(json_object_get(narrowing, "allow"), &host) &&
                              !any_names(json_object_get(narrowing, "deny"), &host);
        assert_int_equal(reach_allows_host(&narrow, &host, &err), may_be_allowed);
        allowed_count += may_be_allowed;
        policy_release(policy);
    }
    assert_true(allowed_count > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(public_addresses_pass),
        cmocka_unit_test(private_addresses_need_their_range),
        cmocka_unit_test(some_addresses_never_pass),
        cmocka_unit_test(a_mistake_gives_its_line_and_fix),
        cmocka_unit_test(a_service_keeps_its_port_and_an_index_leads_to_it),
        cmocka_unit_test(a_narrowing_never_widens),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
