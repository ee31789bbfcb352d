#include "proxy/worker/witness.h"

#include "policy/pause.h"
#include "proxy/worker/incident.h"
#include "proxy/worker/worker.h"

#include <stdlib.h>

/* A kind of incident that has been reported for a sandbox in this interval or the last. */
struct streak {
    struct table_entry entry;
    struct incident unsent; /* its count may be 0 */
};

static struct table streaks[ALERT_PAUSING_COUNT]; /* by sandbox */
static struct timer timer;

static void send_unsent(struct streak *streak)
{
    SCOPED_BUFFER(body);
    incident_export(&streak->unsent, &body);
    channel_send(&worker.keeper, REPORT_INCIDENT, buffer_slice(&body));
    streak->unsent.count = 0;
}

void witness_flush(void)
{
    for (struct table *table = streaks; table < streaks + COUNT_OF(streaks); table++) {
        for (struct table_entry *entry = table_oldest(table), *next; entry; entry = next) {
            struct streak *streak = CONTAINER_OF(entry, struct streak, entry);
            next = table_newer(entry);
            if (streak->unsent.count) {
                send_unsent(streak);
            } else {
                table_remove(table, entry);
                free(streak);
            }
        }
    }
}

static void on_timer(struct task *task)
{
    (void)task;
    timer_stop(&timer);
    witness_flush();
    for (size_t kind = 0; kind < COUNT_OF(streaks); kind++)
        if (streaks[kind].count)
            timer_set_in(&timer, WITNESS_INTERVAL);
}

/* Only the keeper sees a whole burst, and an overload need not be this sandbox's doing. */
static bool must_pause(struct tenant *tenant, const struct incident *incident)
{
    return tenant && !tenant->gone && !tenant->tenancy.paused && incident->kind != ALERT_REFUSALS &&
           incident->reason != REASON_OVERLOADED && tenant_has_profile(tenant) &&
           policy_pauses_on(worker.policy, tenant->profile, incident->kind);
}

static void note(struct tenant *tenant, struct incident incident)
{
    static struct task task = {.run = on_timer};
    if (tenant)
        memcpy(incident.sandbox, tenant->name, sizeof incident.sandbox);
    incident.paused = must_pause(tenant, &incident);
    if (incident.paused)
        tenant->tenancy.paused = true;

    struct table_entry *entry = table_find(&streaks[incident.kind], slice_of(incident.sandbox));
    struct streak *streak =
        entry ? CONTAINER_OF(entry, struct streak, entry) : allocate(sizeof *streak);
    incident.count += SMALLER(streak->unsent.count, UINT32_MAX - incident.count);
    streak->unsent = incident;
    if (!entry)
        table_insert(&streaks[incident.kind], &streak->entry, slice_of(streak->unsent.sandbox));
    if (!entry || incident.paused)
        send_unsent(streak);

    if (!timer.task)
        timer_init(&timer, &task);
    if (!timer_is_set(&timer))
        timer_set_in(&timer, WITNESS_INTERVAL);
}

static void count(const struct record *record)
{
    struct totals *totals = &worker.counters->totals;
    for (enum verdict verdict = 0; verdict <= VERDICT_DENY; verdict++)
        if (strcmp(record->decision, verdict_name(verdict)) == 0)
            total_add(&totals->decisions[verdict], 1);
    total_add(&totals->reasons[record->reason], 1);
    if (!record->ended)
        return;
    total_add(&totals->bytes_up, record->bytes_up);
    total_add(&totals->bytes_down, record->bytes_down);
    histogram_add(strcmp(record->kind, "tunnel") == 0 ? &totals->tunnels : &totals->requests,
                  clock_steady() - record->began);
}

void witness_end(struct tenant *tenant, const struct record *record)
{
    count(record);
    if (!record->reason || (record->to && slice_is(host_name(&record->to->host), PROBE_HOST)))
        return;
    struct incident incident = {.count = 1, .reason = record->reason};
    if (record->to)
        incident.to = *record->to;
    for (incident.kind = 0; incident.kind < ALERT_PAUSING_COUNT; incident.kind++)
        if (incident_arises(incident.kind, incident.reason))
            note(tenant, incident);
}

void witness_echoes(struct tenant *tenant, const struct authority *to, struct slice secrets,
                    unsigned count)
{
    struct incident incident = {.kind = ALERT_ECHO, .count = count, .to = *to};
    memcpy(incident.secret, secrets.data, SMALLER(slice_find(secrets, ','), IDENTIFIER_MAX));
    total_add(&worker.counters->totals.echoes, count);
    note(tenant, incident);
}

void witness_overload(void)
{
    note(NULL, (struct incident){.kind = ALERT_LIMIT, .count = 1, .reason = REASON_OVERLOADED});
}
