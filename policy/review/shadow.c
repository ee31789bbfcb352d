#include "policy/review/shadow.h"

static struct standing *standing_of(struct standing *standings, const struct entry *entry)
{
    return &standings[entry->host->rule];
}

/* A deny that has nothing under it today is still a deny. */
static bool is_same(const struct decision *a, const struct decision *b)
{
    return decisions_agree(a, b) &&
           (a->reason == REASON_DENIED_BY_RULE) == (b->reason == REASON_DENIED_BY_RULE);
}

/* A rule is surely needed if something is decided otherwise without it alone. */
static bool try_without_each(const struct sample *sample, void *standings)
{
    ENTRIES_FOREACH(entry, sample->pair, sample->entries) {
        if (standing_of(standings, entry)->needed ||
            !effort_spend(sample->effort, sample->entries.count))
            continue;
        SCOPED_BUFFER(others);
        struct decision decision;
        ENTRIES_FOREACH(other, sample->pair, sample->entries)
            if (other->rule != entry->rule)
                numbers_add(&others, *other_at);
        sample_decide(sample, SIDE_NEW, NUMBERS_OF(&others), &decision);
        standing_of(standings, entry)->needed = !is_same(&decision, &sample->decisions[SIDE_NEW]);
    }
    return false;
}

/* The others may be standing in for each other. They are taken back until the decision is whole. */
static bool try_without_all(const struct sample *sample, void *standings)
{
    const struct decision *whole = &sample->decisions[SIDE_NEW];
    SCOPED_BUFFER(kept);
    SCOPED_BUFFER(spare);
    ENTRIES_FOREACH(entry, sample->pair, sample->entries)
        numbers_add(standing_of(standings, entry)->needed ? &kept : &spare, *entry_at);
    if (!buffer_length(&spare))
        return false;

    struct decision decision, next;
    sample_decide(sample, SIDE_NEW, NUMBERS_OF(&kept), &decision);
    for (bool forced = false; !is_same(&decision, whole) && effort_spend(sample->effort, 1);
         forced = true) {
        ENTRIES_FOREACH(entry, sample->pair, NUMBERS_OF(&spare)) {
            if (is_same(&decision, whole))
                break;
            numbers_add(&kept, *entry_at);
            sample_decide(sample, SIDE_NEW, NUMBERS_OF(&kept), &next);
            if (!forced && is_same(&next, &decision)) {
                buffer_truncate(&kept, buffer_length(&kept) - sizeof(uint32_t));
                continue;
            }
            standing_of(standings, entry)->needed = true;
            decision = next;
        }
    }
    ENTRIES_FOREACH(entry, sample->pair, NUMBERS_OF(&spare))
        if (!standing_of(standings, entry)->by && decision.rule != entry->rule &&
            sample_matches_alone(sample, entry_at))
            standing_of(standings, entry)->by = decision.rule;
    return false;
}

bool shadows_find(const struct pair *pair, struct standing *standings)
{
    if (!sweep_pair(pair, &(struct effort){EFFORT_FULL}, try_without_each, standings))
        return false;
    bool all_needed = true;
    for (size_t i = 0; i < policy_rule_count(pair->policies[SIDE_NEW]); i++)
        all_needed &= standings[i].needed;
    return all_needed ||
           sweep_pair(pair, &(struct effort){EFFORT_FULL}, try_without_all, standings);
}
