/* Hears what workers have seen, finds the bursts among refusals, and raises alerts and pauses. */
#include "policy/pause.h"
#include "proxy/keeper/outbox.h"
#include "proxy/keeper/state.h"
#include "proxy/worker/incident.h"

/* A sandbox's refusals in the period that began with the first of them. */
struct spell {
    struct table_entry entry;
    char sandbox[IDENTIFIER_MAX + 1];
    int64_t ends;
    uint64_t count, alerted;
};

static struct table spells;

static struct spell *spell_at(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct spell, entry) : NULL;
}

static void end_spell(struct spell *spell)
{
    if (spell)
        table_remove(&spells, &spell->entry);
    free(spell);
}

/* Returns how many refusals have newly turned out to be part of a burst. */
static uint64_t count_refusals(const struct incident *incident)
{
    const struct limit *burst = &keeper.settings->alerts.burst;
    int64_t now = clock_steady();
    struct spell *spell;
    if (burst->most == UNLIMITED)
        return 0;
    while ((spell = spell_at(table_oldest(&spells))) && now >= spell->ends)
        end_spell(spell);

    spell = spell_at(table_find(&spells, slice_of(incident->sandbox)));
    if (!spell) {
        spell = allocate(sizeof *spell);
        memcpy(spell->sandbox, incident->sandbox, sizeof spell->sandbox);
        spell->ends = now + period_length(burst->period);
        table_insert(&spells, &spell->entry, slice_of(spell->sandbox));
    }
    spell->count += incident->count;
    uint64_t news = spell->count >= (uint64_t)burst->most ? spell->count - spell->alerted : 0;
    spell->alerted += news;
    return news;
}

static bool pauses_on(const struct sandbox *sandbox, enum alert_kind kind)
{
    uint32_t profile;
    return policy_find_profile(keeper.policy, slice_of(sandbox->profile), &profile) &&
           policy_pauses_on(keeper.policy, profile, kind);
}

bool incidents_hear(struct channel *worker, struct slice message)
{
    struct incident incident;
    if (!incident_import(&incident, message))
        return false;
    const struct sandbox *sandbox = resident_sandbox(incident.sandbox);
    bool is_refusal = incident.kind == ALERT_REFUSALS;

    /* Only sandboxes that are served have spells. One that is resumed starts afresh. */
    if (is_refusal && *incident.sandbox && (!sandbox || sandbox->paused))
        return true;
    uint64_t count = is_refusal ? count_refusals(&incident) : incident.count;
    if (!count)
        return true;

    SCOPED_BUFFER(detail);
    incident_describe(&incident, &detail);
    alerts_add(&(struct alert){incident.kind, incident.sandbox, incident.secret,
                               buffer_slice(&detail), count});
    if (!sandbox || sandbox->paused || !(is_refusal || incident.paused))
        return true;
    if (pauses_on(sandbox, incident.kind)) {
        end_spell(spell_at(table_find(&spells, slice_of(incident.sandbox))));
        pause_for(incident.kind, incident.sandbox);
    } else if (!is_refusal) { /* the worker lies, or has begun a pause under an earlier policy */
        resident_retell(worker, incident.sandbox);
    }
    return true;
}
