/* The outer half of the sweep: where a connection goes. sweep_request.c has what is sent there. */
#include "policy/review/names.h"
#include "policy/review/risk.h"
#include "policy/review/sweep_state.h"

#include <stdlib.h>

#define PATH_SEARCHES_KEPT 1000

bool sweep_has_suspect(const struct sweep *sweep, struct numbers entries)
{
    bool found = false;
    ENTRIES_FOREACH(entry, sweep->sample.pair, entries)
        found |= entry->suspect;
    return effort_spend(sweep->sample.effort, 1 + entries.count) && found;
}

static void select_by_port(const struct sweep *sweep, uint16_t port, struct buffer *selected)
{
    buffer_truncate(selected, 0);
    effort_spend(sweep->sample.effort, sweep->sample.by_host.count / 4);
    ENTRIES_FOREACH(entry, sweep->sample.pair, sweep->sample.by_host)
        if (rule_host_has_port(entry->host, port))
            numbers_add(selected, *entry_at);
}

static void sweep_ports(struct sweep *sweep)
{
    struct sample *sample = &sweep->sample;
    static const uint32_t usual[] = {443, 80, 8080, 81, 444, 1};
    SCOPED_BUFFER(ports);
    SCOPED_BUFFER(plain);
    SCOPED_BUFFER(selected);
    SCOPED_NUMBERING(seen);
    ENTRIES_FOREACH(entry, sample->pair, sample->by_host) {
        numbers_add(&selected, entry->host->first_port);
        numbers_add(&selected, entry->host->last_port + 1U);
    }
    numbers_settle(&selected);
    BUFFER_PUSH(&ports, usual);
    buffer_add(&ports, buffer_slice(&selected));
    select_by_port(sweep, scheme_port(SCHEME_HTTP), &plain);

    BUFFER_FOREACH(const uint32_t, port, &ports) {
        if (*port == 0 || *port > UINT16_MAX || !effort_spend(sample->effort, 1))
            continue;
        select_by_port(sweep, (uint16_t)*port, &selected);
        sample->by_port = NUMBERS_OF(&selected);
        if (!sweep_has_suspect(sweep, sample->by_port) ||
            !numbering_is_news(&seen, buffer_slice(&selected)))
            continue;
        effort_spend(sample->effort, buffer_length(&selected));
        sweep->port = sweep->plain_port = (uint16_t)*port;
        if (slice_equal(buffer_slice(&selected), buffer_slice(&plain)))
            sweep->plain_port = scheme_port(SCHEME_HTTP);
        sweep_requests(sweep);
    }
}

static int compare_by_profile(const void *left, const void *right, void *pair)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    uint32_t p = pair_entry(pair, a)->profile, q = pair_entry(pair, b)->profile;
    return p != q ? (p > q) - (p < q) : (a > b) - (a < b);
}

static void sweep_in(struct sweep *sweep, struct numbers profiles, struct numbers entries)
{
    sweep->sample.profiles = profiles;
    sweep->sample.by_host = entries;
    if (profiles.count && sweep_has_suspect(sweep, entries))
        sweep_ports(sweep);
}

/* The profiles that have no entry of their own here are swept as one. */
static void sweep_profiles(struct sweep *sweep, struct buffer *entries)
{
    const struct pair *pair = sweep->sample.pair;
    if (!sweep_has_suspect(sweep, NUMBERS_OF(entries)))
        return;
    uint32_t *all = BUFFER_ITEMS(entries, uint32_t);
    size_t count = BUFFER_COUNT(entries, uint32_t), own_count = count;
    qsort_r(all, count, sizeof *all, compare_by_profile, (void *)pair);
    while (own_count && pair_entry(pair, all[own_count - 1])->profile == EVERY_PROFILE)
        own_count--;
    struct numbers common = {all + own_count, count - own_count};

    if (sweep_has_suspect(sweep, common)) {
        SCOPED_BUFFER(others);
        size_t next = 0;
        for (uint32_t profile = 0; profile < pair->live_profiles; profile++) {
            size_t first = next;
            while (next < own_count && pair_entry(pair, all[next])->profile == profile)
                next++;
            if (next == first)
                numbers_add(&others, profile);
        }
        effort_spend(sweep->sample.effort, pair->live_profiles);
        sweep_in(sweep, NUMBERS_OF(&others), common);
    }
    for (size_t next = 0; next < own_count;) {
        uint32_t profile = pair_entry(pair, all[next])->profile;
        SCOPED_BUFFER(selected);
        buffer_add_bytes(&selected, common.items, common.count * sizeof *all);
        while (next < own_count && pair_entry(pair, all[next])->profile == profile)
            numbers_add(&selected, all[next++]);
        sweep_in(sweep, (struct numbers){&profile, 1}, NUMBERS_OF(&selected));
    }
}

/* `spot` is NULL for the name alone. `named` are the entries that match the name, if it is one. */
static void sweep_spot(struct sweep *sweep, const struct spot *spot, struct numbers named)
{
    struct sample *sample = &sweep->sample;
    SCOPED_BUFFER(entries);
    buffer_add_bytes(&entries, named.items, named.count * sizeof *named.items);
    sample->address = spot ? &spot->address : NULL;
    sample->private = spot && spot->private;
    struct numbers ranges = spot ? NUMBERS_OF(&spot->entries) : (struct numbers){0};
    ENTRIES_FOREACH(entry, sample->pair, ranges)
        if (entry->rule->kind == VERDICT_DENY || sample->question.to.host.literal)
            numbers_add(&entries, *entry_at);
    sweep_profiles(sweep, &entries);
}

static void sweep_group(struct sweep *sweep, uint32_t number, struct numbers named)
{
    const struct spot *spot = spot_at(&sweep->spots, number);
    sweep->wants_group = false;
    sweep_spot(sweep, spot, named);
    struct spot_group *group = &BUFFER_ITEMS(&sweep->spots.groups, struct spot_group)[spot->group];
    if (!sweep->wants_group || group->swept)
        return;
    group->swept = true;
    for (uint32_t at = group->first; at != NO_SPOT; at = spot_at(&sweep->spots, at)->next_in_group)
        if (at != number)
            sweep_spot(sweep, spot_at(&sweep->spots, at), named);
}

static void sweep_name(const struct host *name, struct numbers owners, void *context)
{
    struct sweep *sweep = context;
    SCOPED_BUFFER(entries);
    bool tests_address = false;
    for (size_t i = 0; i < owners.count; i++) {
        if (owners.items[i] == UNNUMBERED)
            continue;
        numbers_add(&entries, owners.items[i]);
        tests_address |= rule_tests_address(pair_entry(sweep->sample.pair, owners.items[i])->rule);
    }
    if (!buffer_length(&entries) ||
        !(sweep->drops_answers || sweep_has_suspect(sweep, NUMBERS_OF(&entries))))
        return;

    sweep->sample.question.to.host = *name;
    struct numbers spots = spots_for_name(&sweep->spots, NUMBERS_OF(&entries));
    for (size_t i = 0; i < spots.count; i++)
        sweep_group(sweep, spots.items[i], NUMBERS_OF(&entries));
    /* A name that is allowed is looked up, even if no answer could pass. */
    if (tests_address || !spots.count ||
        buffer_length(&spot_at(&sweep->spots, spots.items[0])->entries))
        sweep_spot(sweep, NULL, NUMBERS_OF(&entries));
    if (numbering_count(&sweep->path_memory.searches) > PATH_SEARCHES_KEPT)
        sweep_forget_paths(sweep);
}

static void sweep_names(struct sweep *sweep)
{
    const struct pair *pair = sweep->sample.pair;
    CLEANUP(names_free) struct names names;
    names_init(&names, sweep->sample.effort);
    BUFFER_FOREACH(const struct entry, entry, &pair->entries)
        sweep->drops_answers |=
            entry->suspect && !entry->host->pattern.count && entry->rule->kind == VERDICT_DENY;
    for (uint32_t i = 0; i < BUFFER_COUNT(&pair->entries, struct entry); i++) {
        const struct entry *entry = pair_entry(pair, i);
        if (entry->host->pattern.count)
            names_add(&names, policy_text(entry->policy, entry->host->pattern), i,
                      entry->suspect || sweep->drops_answers);
    }
    /* These are told apart from other names, so that no risk is missed. */
    for (size_t i = 0; i < open_host_count; i++)
        names_add(&names, slice_of(open_hosts[i].pattern), UNNUMBERED, false);
    names_explore(&names, sweep_name, sweep);
}

bool sweep_pair(const struct pair *pair, struct effort *effort, sample_visitor *visit,
                void *context)
{
    static const struct machine unknown;
    struct sweep sweep = {.visit = visit, .context = context};
    sweep.sample =
        (struct sample){pair, effort, {.machine = &unknown, .approved = true, .method_count = 1}};
    spots_open(&sweep.spots, pair, effort);
    sweep_names(&sweep);
    BUFFER_FOREACH(const struct spot, spot, &sweep.spots.spots) {
        host_from_address(spot->address, &sweep.sample.question.to.host);
        sweep_spot(&sweep, spot, (struct numbers){0});
    }
    sweep_forget_paths(&sweep);
    spots_close(&sweep.spots);

    return effort_spend(effort, 0);
}
