#include "manager/session/connections.h"

#include "manager/network/egress.h"
#include "manager/session/notices.h"

struct dialler *sessions_dialler(struct sessions *sessions)
{
    return &sessions->dialler;
}

struct reach session_reach(const struct session *session)
{
    struct error gone;

    return reach_of(
        tenants_policy_for(session->sessions->tenants, &session->owner, session->policy, &gone),
        session->wanted.network);
}

static json_t *report_detail(const struct connection_report *report)
{
    bool is_preview = report->kind == CONNECTION_PREVIEW;

    return JSON_OBJECT_OF({
        {is_preview ? "visitor" : "host", json_string(report->host)},
        {"port", report->port ? json_integer(report->port) : NULL},
        {"service", json_string(report->service)},
        {"address", json_string(report->address)},
        {"sent_bytes", json_integer(report->sent)},
        {"received_bytes", json_integer(report->received)},
        {"duration_ms", json_integer(report->duration_ms)},
        {"message", report->problem ? json_string(report->problem->text) : NULL},
    });
}

void connection_account(struct session *session, const char *key_id,
                        const struct connection_report *report)
{
    const char *verdict = report->problem ? error_code(report->problem->kind) : "ok";

    session_audit(session, key_id,
                  report->kind == CONNECTION_PREVIEW ? "preview.visit" : "network.connect",
                  report->is_open ? "open" : verdict, report_detail(report));
    if (report->is_open)
        return;
    session_add_usage(session, &(struct usage){.connections = 1,
                                               .sent_bytes = report->sent,
                                               .received_bytes = report->received});
    statistics_note_connection(session->sessions->statistics, session->policy, report);
}

static void connection_reported(const struct connection_report *report, void *arg)
{
    connection_account(arg, NULL, report);
}

static void connection_troubled(const char *sentence, void *arg)
{
    notices_note_connection(arg, sentence);
}

void connections_add_terms(const struct session *session, json_t *terms)
{
    scoped_reach reach = session_reach(session);

    json_object_set_new(terms, "ports", egress_ports(&reach));
    json_object_set_new(terms, "network_env", reach_environment(&reach));
}

void connections_serve(struct session *session, struct sandbox *box)
{
    static const struct passage_handler handler = {connection_reported, connection_troubled};
    struct residence *residence = session->residence;
    struct reach reach = session_reach(session);

    if (!residence->egress && (reach_has_proxy(&reach) || reach.service_count > 0))
        residence->egress = egress_new(
            &session->sessions->dialler, box,
            tenants_share(session->sessions->tenants, session->owner.tenant), &handler, session);
    if (residence->egress)
        egress_serve(residence->egress, reach);
    else
        reach_clear(&reach);
}

void connections_end(struct session *session)
{
    egress_free(session->residence->egress);
    session->residence->egress = NULL;
}
