/* Describes this instance, in a time that does not depend on how many sandboxes it serves. */
#include "proxy/keeper/approvals.h"
#include "proxy/keeper/instance.h"
#include "proxy/keeper/state.h"

#include <unistd.h>

void status_remark(json_t *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(string_free) char *text = string_format_list(format, arguments);
    va_end(arguments);
    json_array_append_new(list, json_printable(text));
}

static json_t *describe_policy(void)
{
    CLEANUP(string_free) char *source = rules_source();
    return json_pack(
        "{sosssIsb}", "source", json_printable(source), "digest", policy_digest(keeper.policy),
        "rules", (json_int_t)policy_rule_count(keeper.policy), "watched", keeper.settings->watch);
}

static void describe_problems(json_t *problems, const struct crew_totals *totals)
{
    const char *failures[] = {auditor_failure(), rules_store_failure(), geography_failure(),
                              ledger_failure()};
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        if (failures[i])
            status_remark(problems, "%s", failures[i]);
    if (totals->short_of_descriptors)
        status_remark(problems, "short of descriptors: new connections wait");
    if (totals->workers < keeper.settings->worker.count && !keeper.stopping)
        status_remark(problems, "a worker is being replaced");
}

/* What the operator should know, though the instance is doing as it was told. */
static json_t *describe_warnings(void)
{
    json_t *warnings = json_array();
    if (reload_failure())
        status_remark(warnings, "the last reload failed: %s", reload_failure());
    if (auditor_losses())
        status_remark(warnings, "%llu audit records were lost, as no more could wait for the log",
                      (unsigned long long)auditor_losses());
    watcher_describe(warnings);
    if (residents_halt())
        status_remark(warnings, "`sandbox pause --all` is in force");
    return warnings;
}

static json_t *describe_listeners(enum way way)
{
    json_t *labels = json_array();
    for (size_t i = 0; i < keeper.listener_count; i++)
        if (keeper.listeners[i].way == way)
            json_array_append_new(labels, json_printable(keeper.listeners[i].label));
    return labels;
}

/* NULL for a server. */
static json_t *describe_run(void)
{
    const struct run_settings *run = keeper.settings->run;
    if (!run)
        return NULL;
    const struct sandbox *sandbox = resident_sandbox(run->name);
    json_t *described = sandbox ? json_sandbox(sandbox, residents_halt())
                                : json_pack("{ss ss}", "name", run->name, "state", "expired");
    json_object_update_new(
        described, json_pack("{so so sI sb}", "command", json_printable(run->command), "directory",
                             json_printable(run->directory), "terminal", (json_int_t)run->terminal,
                             "sees_key_directory", run->sees_key_directory));
    return described;
}

json_t *status_describe(void)
{
    struct crew_totals totals;
    crew_count(&totals);
    json_t *warnings = describe_warnings(), *workers = json_array(), *problems = json_array();
    json_t *granted = json_array();
    for (size_t i = 0; i < totals.workers; i++)
        json_array_append_new(workers, json_integer(totals.pids[i]));
    SECRETS_FOREACH(secret, rules_granted_secrets())
        json_array_append_new(granted, json_slice(secret->name));
    describe_problems(problems, &totals);
    residents_describe_troubles(problems, warnings);
    if (approvals_waiting())
        status_remark(warnings, WARNING_REQUEST_WAITS);

    SCOPED_BUFFER(started);
    clock_format(&started, keeper.started);
    const char *state = keeper.stopping ? "draining" : keeper.ready ? "serving" : "starting";
    // clang-format off
    return json_pack("{si ss ss ss so* so so so ss* so so* sI so so* "
                     "so so so so so so sI sI sI sI so so}",
                     "pid", getpid(),
                     "version", PACKAGE_VERSION,
                     "state", state,
                     "started", buffer_string(&started),
                     "config",
                         keeper.settings->config ? json_printable(keeper.settings->config) : NULL,
                     "listeners", describe_listeners(WAY_PROXY),
                     "transparent", describe_listeners(WAY_TRANSPARENT),
                     "dns", describe_listeners(WAY_DNS_STREAM),
                     "metrics", watchpost_endpoint() ? endpoint_text(*watchpost_endpoint()).text
                                                     : NULL,
                     "alerts", alerts_describe(warnings),
                     "run", describe_run(),
                     "sandboxes", (json_int_t)resident_count(),
                     "policy", describe_policy(),
                     "upstream_proxy", upstream_proxy_describe(warnings),
                     "secrets", granted,
                     "sources", sources_describe(problems, warnings),
                     "ca", signer_describe(problems, warnings),
                     "audit", json_printable(auditor_path()),
                     "confinement", confinement_describe(&totals),
                     "workers", workers,
                     "worker_restarts", (json_int_t)totals.restarts,
                     "connections", (json_int_t)totals.connections,
                     "requests", (json_int_t)totals.requests,
                     "refusals", (json_int_t)totals.refusals,
                     "problems", problems,
                     "warnings", warnings);
    // clang-format on
}
