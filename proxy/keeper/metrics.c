/* Writes /metrics, in Prometheus's text format. Every label's value comes from a table of ours. */
#include "common/json.h"
#include "policy/decide.h"
#include "proxy/keeper/state.h"

static uint64_t reloads_done, reloads_failed;

void metrics_count_reload(bool worked)
{
    ++*(worked ? &reloads_done : &reloads_failed);
}

/* A metric whose samples are being written. */
struct family {
    struct buffer *out;
    const char *name, *label;
};

/* As Prometheus has it, a counter is what ends in "_total". */
static struct family begin(struct buffer *out, const char *name, const char *label,
                           const char *help)
{
    const char *type = slice_ends_with(slice_of(name), SLICE("_total")) ? "counter" : "gauge";
    buffer_printf(out, "# HELP eclusa_%s %s\n# TYPE eclusa_%s %s\n", name, help, name, type);
    return (struct family){out, name, label};
}

static void add(struct family family, const char *value, uint64_t number)
{
    buffer_printf(family.out, "eclusa_%s", family.name);
    if (family.label)
        buffer_printf(family.out, "{%s=\"%s\"}", family.label, value);
    buffer_printf(family.out, " %llu\n", (unsigned long long)number);
}

static void add_single(struct buffer *out, const char *name, uint64_t number, const char *help)
{
    add(begin(out, name, NULL, help), "", number);
}

#define DURATION "eclusa_request_duration_seconds"

static void add_histogram(struct buffer *out, const char *kind, const struct histogram *histogram)
{
    unsigned long long count = 0;
    for (size_t i = 0; i < COUNT_OF(histogram->buckets); i++) {
        count += histogram->buckets[i];
        buffer_printf(out, DURATION "_bucket{kind=\"%s\",le=\"", kind);
        if (i < COUNT_OF(duration_bounds))
            buffer_printf(out, "%g\"} %llu\n", (double)duration_bounds[i] / SECOND, count);
        else
            buffer_printf(out, "+Inf\"} %llu\n", count);
    }
    buffer_printf(out, DURATION "_sum{kind=\"%s\"} %.3f\n", kind, (double)histogram->sum / SECOND);
    buffer_printf(out, DURATION "_count{kind=\"%s\"} %llu\n", kind, count);
}

static void add_reasons(struct family family, const struct totals *totals, bool denials)
{
    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        if (reason_info(reason)->denial == denials)
            add(family, reason_info(reason)->code, totals->reasons[reason]);
}

static void add_traffic(struct buffer *out)
{
    struct totals totals = {0};
    crew_add_totals(&totals);
    struct family family =
        begin(out, "requests_total", "decision", "Requests and tunnels that have ended.");
    for (enum verdict verdict = 0; verdict <= VERDICT_DENY; verdict++)
        add(family, verdict_name(verdict), totals.decisions[verdict]);
    add_reasons(begin(out, "refusals_total", "code", "Requests that eclusa said no to."), &totals,
                true);
    add_reasons(begin(out, "failures_total", "code", "Requests that went wrong."), &totals, false);

    family = begin(out, "body_bytes_total", "direction", "Bytes of ended bodies and tunnels.");
    add(family, "up", totals.bytes_up);
    add(family, "down", totals.bytes_down);
    add_single(out, "connections_total", totals.connections, "Connections from clients.");
    add_single(out, "masked_echoes_total", totals.echoes, "Secrets that were masked in replies.");

    buffer_add_string(out, "# HELP " DURATION " From a request's head to the end of its reply.\n"
                           "# TYPE " DURATION " histogram\n");
    add_histogram(out, "http", &totals.requests);
    add_histogram(out, "tunnel", &totals.tunnels);
}

static void add_instance(struct buffer *out)
{
    struct crew_totals crew;
    crew_count(&crew);
    SCOPED_BUFFER(reasons);
    add(begin(out, "build_info", "version", "Always 1."), PACKAGE_VERSION, 1);
    add_single(out, "start_time_seconds", keeper.started / SECOND, "When this instance began.");
    add_single(out, "ready", readiness_write(&reasons), "Whether /readyz says 200.");
    add_single(out, "connections", crew.connections, "Connections from clients that are open.");
    add_single(out, "workers", crew_answering(), "Workers that are running and answer.");
    add_single(out, "worker_restarts_total", crew.restarts, "Workers that were replaced.");
    add_single(out, "sandboxes", resident_count(), "Sandboxes that are served.");
    add_single(out, "audit_writable", !auditor_failure(), "Whether the audit log is written.");
    add_single(out, "ca_expiry_time_seconds", signer_expiry() / SECOND, "When the CA expires.");

    add_single(out, "policy_rules", policy_rule_count(keeper.policy), "Rules that are in force.");
    add_single(out, "last_reload_successful", !reload_failure(), "0 after a reload that failed.");
    struct family family = begin(out, "reloads_total", "result", "Readings of the policy.");
    add(family, "success", reloads_done);
    add(family, "failure", reloads_failed);
}

static void add_sources(struct buffer *out)
{
    CLEANUP(json_decref_at) json_t *remarks = json_array();
    CLEANUP(json_decref_at) json_t *sources = sources_describe(remarks, remarks);
    const char *name;
    const json_t *source;
    size_t failing = 0;
    json_object_foreach(sources, name, source)
        failing += json_count(source, "failures") > 0;
    struct family family = begin(out, "sources", "state", "Sources of the granted secrets.");
    add(family, "working", json_object_size(sources) - failing);
    add(family, "failing", failing);
}

static void add_alerts(struct buffer *out)
{
    struct family family = begin(out, "alerts_total", "kind", "Events that call for an alert.");
    for (enum alert_kind kind = 0; kind < ALERT_KIND_COUNT; kind++)
        add(family, alert_kind_info(kind)->name, alerts_counts()->raised[kind]);
    family = begin(out, "alert_deliveries_total", "result", "Tries at sending alerts.");
    add(family, "success", alerts_counts()->deliveries);
    add(family, "failure", alerts_counts()->failures);
}

bool metrics_write(struct buffer *out)
{
    add_traffic(out);
    add_instance(out);
    add_sources(out);
    add_alerts(out);
    return true;
}
