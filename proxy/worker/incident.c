#include "proxy/worker/incident.h"

#include "common/wire.h"

bool incident_arises(enum alert_kind kind, enum reason reason)
{
    switch (kind) {
    case ALERT_METADATA:
        return reason == REASON_METADATA_ADDRESS;
    case ALERT_LIMIT:
        return reason == REASON_RATE_LIMITED || reason == REASON_BUDGET_SPENT ||
               reason == REASON_OVERLOADED;
    case ALERT_REFUSALS: /* but not those that any request would have met */
        return reason_info(reason)->denial && reason != REASON_SANDBOX_PAUSED &&
               reason != REASON_AUDIT_UNAVAILABLE;
    default:
        return false;
    }
}

void incident_export(const struct incident *incident, struct buffer *out)
{
    wire_put_number(out, incident->kind, 1);
    wire_put_number(out, incident->count, 4);
    wire_put_number(out, incident->paused, 1);
    wire_put_number(out, incident->reason, 1);
    wire_put(out, slice_of(incident->sandbox));
    wire_put(out, slice_of(incident->secret));
    wire_put(out, host_name(&incident->to.host));
    wire_put_number(out, incident->to.port, 2);
}

static bool take_name(struct slice text, char name[IDENTIFIER_MAX + 1])
{
    if (!text.length)
        return true;
    if (!identifier_check(text, "name", &(struct error){{0}}))
        return false;
    memcpy(name, text.data, text.length);
    return true;
}

static bool take_host(struct slice text, struct host *host)
{
    return !text.length ||
           (host_parse(text, host, &(struct error){{0}}) && slice_equal(text, host_name(host)));
}

bool incident_import(struct incident *incident, struct slice message)
{
    struct cursor body = {message, false};
    *incident = (struct incident){0};
    incident->kind = (enum alert_kind)cursor_number(&body, 1);
    incident->count = (uint32_t)cursor_number(&body, 4);
    incident->paused = cursor_number(&body, 1);
    incident->reason = (enum reason)cursor_number(&body, 1);
    struct slice sandbox = cursor_take(&body);
    struct slice secret = cursor_take(&body);
    struct slice host = cursor_take(&body);
    incident->to.port = (uint16_t)cursor_number(&body, 2);
    return cursor_finished(&body) && incident->kind < ALERT_PAUSING_COUNT && incident->count &&
           incident->reason < REASON_COUNT && take_name(sandbox, incident->sandbox) &&
           take_name(secret, incident->secret) && take_host(host, &incident->to.host);
}

void incident_describe(const struct incident *incident, struct buffer *out)
{
    if (incident->to.port)
        authority_format(out, &incident->to, 0);
    if (incident->reason)
        buffer_printf(out, incident->to.port ? " (%s)" : "%s", reason_info(incident->reason)->code);
}
