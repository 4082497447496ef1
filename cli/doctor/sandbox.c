#include "cli/doctor/checkup.h"
#include "cli/terminal.h"
#include "clients/c/interrupt.h"
#include "clients/c/remote.h"

extern const char doctor_probes[];

/* A function of probes.py. One that should be stopped names how, and what that proves. */
struct probe {
    const char *name;
    enum execution_status status;
    const char *proof;
    bool is_truncated;
    bool is_quiet; /* it has a row only if something is amiss */
    int64_t timeout_ms;
};

static const struct probe probes[] = {
    {.name = "user"},
    {.name = "privileges"},
    {.name = "filesystem"},
    {.name = "datasets"},
    {.name = "network"},
    {.name = "supervisor"},
    {.name = "workspace"},
    {.name = "processes"},
    {.name = "cpu"},
    {.name = "output", .is_truncated = true, .proof = "output over the cap is cut, and flagged"},
    {.name = "deadline",
     .status = EXECUTION_TIMEOUT,
     .timeout_ms = 300,
     .proof = "a cell is stopped at its deadline"},
    {.name = "memory_guard", .is_quiet = true},
    {.name = "memory",
     .status = EXECUTION_OUT_OF_MEMORY,
     .proof = "a cell is stopped at the memory limit, with no swap"},
    {.name = "recovery"},
};

static void probe_judge(struct checkup *checkup, const struct probe *probe,
                        const struct execution_reply *execution)
{
    const char *evidence = probe->proof ? probe->proof : execution->output.bytes;
    const struct execution_end *end = &execution->end;

    if (probe->is_quiet && end->status == probe->status)
        return;
    if (end->status == probe->status && execution->truncated == probe->is_truncated)
        checkup_report(checkup, probe->name, VERDICT_OK, "%.*s", (int)strcspn(evidence, "\n"),
                       evidence);
    else if (equal(end->error.name.bytes, "NotImplementedError"))
        checkup_report(checkup, probe->name, VERDICT_NOTE, "%s", end->error.value.bytes);
    else
        checkup_report(
            checkup, probe->name, VERDICT_FAILED,
            "%s; run no untrusted code here until the engine and the policy's runtime enforce this",
            end->has_error ? end->error.value.bytes : "the limit did not stop the cell");
}

static bool ended_for_memory(struct remote_session *session)
{
    struct error ignored;
    scoped_session_facts *facts = remote_inspect(session->client, session->facts->id, &ignored);

    return facts && facts->ran_out_of_memory;
}

/* False if there is no point in going on. */
static bool probe_run(struct checkup *checkup, struct remote_session *session,
                      const struct probe *probe)
{
    /* Sent whole each time, as a probe may cost the kernel its life. */
    scoped_json *facts =
        json_pack("{s:O?,s:O?}", "limits", json_object_get(session->facts->document, "limits"),
                  "datasets", json_object_get(session->facts->document, "datasets"));
    scoped_free char *text = json_dumps(facts, 0);
    scoped_json *string = json_string(text);
    scoped_free char *literal = json_dumps(string, JSON_ENCODE_ANY);
    scoped_free char *code = xasprintf("%s\nimport json\n%s(json.loads(%s))\nprobed = True\n",
                                       doctor_probes, probe->name, literal);
    scoped_free char *waiting = xasprintf("Testing %s…", probe->name);
    struct error err = {.text = "interrupted"};

    status_show(waiting);
    struct cell_request cell = {.code = code, .timeout_ms = probe->timeout_ms};
    scoped_execution_reply *execution = remote_execute(session, &cell, NULL, &err);
    if (!execution && equal(probe->name, "recovery") && ended_for_memory(session)) {
        checkup_report(checkup, probe->name, VERDICT_NOTE,
                       "the memory limit ends the whole session here, as it does under gVisor");
        return true;
    }
    if (!execution || interrupt_pending()) {
        checkup_report(checkup, probe->name, VERDICT_FAILED, "%s", err.text);
        return false;
    }
    probe_judge(checkup, probe, execution);
    return true;
}

void checkup_sandbox(struct checkup *checkup, struct client *client, const char *policy)
{
    scoped_json *request = json_pack("{s:s*}", "policy", policy);
    scoped_remote_session first = {.client = client};
    scoped_remote_session second = {.client = client};
    struct error err;

    interrupt_catch();
    if (!remote_begin(&first, request, &err)) {
        checkup_report(checkup, "sandbox", VERDICT_FAILED, "%s", err.text);
        return;
    }
    policy = first.facts->policy;
    if (first.facts->restricts_imports) {
        checkup_report(
            checkup, "sandbox", VERDICT_FAILED,
            "policy %s restricts the imports that the tests need; choose another with --policy",
            policy);
        return;
    }
    checkup_report(checkup, "sandbox", VERDICT_OK, "leased one of policy %s", policy);
    if (!checkup_doors(checkup, &first))
        return;
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        if (!probe_run(checkup, &first, &probes[i]))
            return;
    }
    remote_end(&first); /* the tenant may be allowed only one at a time */
    if (remote_begin(&second, request, &err))
        probe_run(checkup, &second, &(struct probe){.name = "isolation"});
    else
        checkup_report(checkup, "isolation", VERDICT_FAILED, "%s", err.text);
}
