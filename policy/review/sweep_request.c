/* The inner half of the sweep: every kind of request to one host, port and address. */
#include "common/clock.h"
#include "policy/review/spellings.h"
#include "policy/review/sweep_state.h"

#include <stdlib.h>

/* Tried in turn for a method that no entry names. The last is one that no rule can. */
static const char *const spare_methods[] = {"POST", "PUT", "DELETE", "PATCH", "X.OTHER"};

void sample_decide(const struct sample *sample, enum side side, struct numbers entries,
                   struct decision *decision)
{
    const struct policy *policy = sample->pair->policies[side];
    const struct rule_host *table = POLICY_TABLE(policy, TABLE_HOSTS, struct rule_host);
    size_t steps = 20;
    SCOPED_BUFFER(hosts);
    ENTRIES_FOREACH(entry, sample->pair, entries) {
        const struct rule *rule = entry->rule;
        if (entry->side != side)
            continue;
        numbers_add(&hosts, (uint32_t)(entry->host - table));
        steps += 5 + 2 * rule->paths.count + rule->addresses.count + rule->methods.count;
    }
    effort_spend(sample->effort, steps);

    struct question question = sample->question;
    struct shortlist shortlist = {BUFFER_ITEMS(&hosts, uint32_t), BUFFER_COUNT(&hosts, uint32_t)};
    question.atlas = &sample->atlas;
    question.profile = pair_profile(sample->pair, sample->profiles.items[0])->numbers[side];
    policy_rehearse_among(policy, &shortlist, &question, sample->address, decision);
}

static int64_t next_expiry(const struct sample *sample)
{
    int64_t next = NEVER;
    ENTRIES_FOREACH(entry, sample->pair, sample->entries)
        if (entry->rule->expires > sample->question.now)
            next = SMALLER(next, entry->rule->expires);
    return next;
}

static void sweep_times(struct sweep *sweep, enum scheme scheme)
{
    struct sample *sample = &sweep->sample;
    struct decision earlier[SIDE_COUNT];
    sample->question.scheme = scheme;
    sample->question.to.port = scheme == SCHEME_HTTP ? sweep->plain_port : sweep->port;
    sample->earlier = NULL;
    for (sample->question.now = sample->pair->now;
         sample->question.now != NEVER && effort_spend(sample->effort, 1);
         sample->question.now = next_expiry(sample)) {
        for (enum side side = 0; side < SIDE_COUNT; side++)
            sample_decide(sample, side, sample->entries, &sample->decisions[side]);
        sweep->wants_group |= sweep->visit(sample, sweep->context);
        memcpy(earlier, sample->decisions, sizeof earlier);
        sample->earlier = earlier;
    }
}

static uint32_t country_number(const char *country)
{
    return (uint32_t)(country[0] << 8 | country[1]);
}

/* Each list gets what the entries name; then one that they do not, and 0 for unknown. */
static void list_places(const struct sample *sample, struct buffer *countries, struct buffer *asns)
{
    SCOPED_NUMBERING(named);
    ENTRIES_FOREACH(entry, sample->pair, sample->entries) {
        ROWS_FOREACH(struct place, place, entry->policy, TABLE_PLACES, entry->rule->countries) {
            numbers_add(countries, country_number(place->country));
            numbering_add(&named, slice_of(place->country));
        }
        ROWS_FOREACH(struct place, place, entry->policy, TABLE_PLACES, entry->rule->asns)
            numbers_add(asns, place->asn);
    }
    numbers_settle(countries);
    numbers_settle(asns);

    size_t spare = 0;
    while (country_at(spare).length && numbering_find(&named, country_at(spare)) != UNNUMBERED)
        spare++;
    if (buffer_length(countries) && country_at(spare).length)
        numbers_add(countries, country_number(country_at(spare).data));
    uint32_t spare_asn = 64496; /* the first that is set aside for examples */
    BUFFER_FOREACH(const uint32_t, asn, asns)
        spare_asn += *asn == spare_asn;
    if (buffer_length(asns))
        numbers_add(asns, spare_asn);
    numbers_add(countries, 0);
    numbers_add(asns, 0);
}

static void sweep_places(struct sweep *sweep, bool as_tunnel)
{
    struct sample *sample = &sweep->sample;
    SCOPED_BUFFER(countries);
    SCOPED_BUFFER(asns);
    if (!sweep_has_suspect(sweep, sample->entries))
        return;
    list_places(sample, &countries, &asns);
    BUFFER_FOREACH(const uint32_t, country, &countries) {
        BUFFER_FOREACH(const uint32_t, asn, &asns) {
            if ((*country || *asn) && (!sample->address || sample->private))
                continue;
            sample->atlas.supposed = (struct place){{(char)(*country >> 8), (char)*country}, *asn};
            sweep_times(sweep, as_tunnel ? SCHEME_TCP : SCHEME_HTTPS);
            if (!as_tunnel)
                sweep_times(sweep, SCHEME_HTTP);
        }
    }
}

/* `shared` are the entries that stay whatever the path. */
struct path_sweep {
    struct sweep *sweep;
    struct buffer shared;
};

static void sweep_path(struct slice path, bool odd, struct numbers owners, void *context)
{
    struct path_sweep *paths = context;
    struct sample *sample = &paths->sweep->sample;
    SCOPED_BUFFER(entries);
    buffer_add(&entries, buffer_slice(&paths->shared));
    buffer_add_bytes(&entries, owners.items, owners.count * sizeof *owners.items);
    numbers_settle(&entries);
    sample->entries = NUMBERS_OF(&entries);
    sample->odd_path = odd;
    sample->path = path;
    path_read(&sample->question.path, path);
    sweep_places(paths->sweep, false);
    path_free(&sample->question.path);
}

static void add_patterns(struct spellings *spellings, const struct entry *entry, uint32_t number)
{
    const struct rule *rule = entry->rule;
    ROWS_FOREACH(struct rule_path, path, entry->policy, TABLE_PATHS, rule->paths) {
        struct path_pattern pattern = {
            .as_sent = policy_text(entry->policy, path->as_sent),
            .folded = policy_text(entry->policy, path->folded),
            .owner = number,
            .restricts = rule->kind != VERDICT_ALLOW,
            .bars = rule->kind == VERDICT_DENY && rule->expires == NEVER &&
                    !rule_tests_address(rule) && entry->host->pattern.count,
            .wanted = entry->suspect,
        };
        spellings_add(spellings, &pattern);
    }
}

static void sweep_paths(struct sweep *sweep)
{
    struct sample *sample = &sweep->sample;
    struct path_sweep paths = {sweep};
    bool any_patterns = false;
    ENTRIES_FOREACH(entry, sample->pair, sample->by_method) {
        any_patterns |= entry->rule->paths.count > 0;
        if (!entry->rule->paths.count)
            numbers_add(&paths.shared, *entry_at);
    }
    /* Whether there is a tunnel depends on rules that a request would not match. */
    if (sweep->may_tunnel)
        buffer_add_bytes(&paths.shared, sample->by_port.items,
                         sample->by_port.count * sizeof(uint32_t));

    if (any_patterns) {
        CLEANUP(spellings_free) struct spellings spellings;
        spellings_init(&spellings, sample->effort);
        spellings.all_wanted = sweep_has_suspect(sweep, NUMBERS_OF(&paths.shared));
        ENTRIES_FOREACH(entry, sample->pair, sample->by_method)
            add_patterns(&spellings, entry, *entry_at);
        spellings_explore(&spellings, sweep_path, &paths);
    } else {
        sweep_path(SLICE("/"), false, (struct numbers){0}, &paths);
    }
    buffer_free(&paths.shared);
}

static bool covers_method(const struct entry *entry, const struct question *question)
{
    bool covered = !entry->rule->methods.count;
    ROWS_FOREACH(struct span, span, entry->policy, TABLE_METHODS, entry->rule->methods) {
        struct slice method = policy_text(entry->policy, *span);
        covered |= slice_equal_nocase(method, question->methods[0]) ||
                   (entry->rule->kind != VERDICT_ALLOW &&
                    slice_equal_nocase(method, question->sent_method));
    }
    return covered;
}

static void sweep_method(struct sweep *sweep, struct slice method, bool for_others)
{
    struct sample *sample = &sweep->sample;
    SCOPED_BUFFER(selected);
    sample->question.methods[0] = method;
    sample->question.sent_method = slice_is(method, "WEBSOCKET") ? SLICE("GET") : method;
    sample->other_methods = for_others;
    effort_spend(sample->effort, sample->by_port.count);
    ENTRIES_FOREACH(entry, sample->pair, sample->by_port)
        if (covers_method(entry, &sample->question))
            numbers_add(&selected, *entry_at);
    sample->by_method = NUMBERS_OF(&selected);
    if (sweep->may_tunnel || sweep_has_suspect(sweep, sample->by_method))
        sweep_paths(sweep);
}

static void list_methods(const struct sample *sample, struct numbering *methods)
{
    SCOPED_BUFFER(upper);
    bool restricts_get = false;
    numbering_add(methods, SLICE("GET"));
    ENTRIES_FOREACH(entry, sample->pair, sample->by_port) {
        ROWS_FOREACH(struct span, span, entry->policy, TABLE_METHODS, entry->rule->methods) {
            struct slice method = policy_text(entry->policy, *span);
            buffer_truncate(&upper, 0);
            for (size_t i = 0; i < method.length; i++)
                buffer_add_char(&upper, ascii_upper(method.data[i]));
            numbering_add(methods, buffer_slice(&upper));
            restricts_get |= entry->rule->kind != VERDICT_ALLOW && slice_is_nocase(method, "GET");
        }
    }
    if (restricts_get) /* which holds for a handshake too, unlike an allow of GET */
        numbering_add(methods, SLICE("WEBSOCKET"));
}

void sweep_requests(struct sweep *sweep)
{
    struct sample *sample = &sweep->sample;
    sweep->may_tunnel = false;
    ENTRIES_FOREACH(entry, sample->pair, sample->by_port)
        sweep->may_tunnel |= entry->rule->tunnel;
    if (sweep->may_tunnel) {
        sample->entries = sample->by_method = sample->by_port;
        sample->odd_path = sample->other_methods = false;
        sweep_places(sweep, true);
    }

    SCOPED_NUMBERING(methods);
    list_methods(sample, &methods);
    for (uint32_t i = 0; i < numbering_count(&methods); i++)
        sweep_method(sweep, numbering_key(&methods, i), false);
    const char *const *spare = spare_methods;
    while (numbering_find(&methods, slice_of(*spare)) != UNNUMBERED)
        spare++;
    sweep_method(sweep, slice_of(*spare), true);
}
