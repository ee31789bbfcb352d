/* The inner half of the sweep: every kind of request to one host, port and address. */
#include "common/clock.h"
#include "policy/method.h"
#include "policy/review/concern.h"
#include "policy/review/places.h"
#include "policy/review/spellings.h"
#include "policy/review/sweep_state.h"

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

bool sample_matches_alone(const struct sample *sample, const uint32_t *entry)
{
    struct decision decision;
    sample_decide(sample, pair_entry(sample->pair, *entry)->side, (struct numbers){entry, 1},
                  &decision);
    return decision.verdict != VERDICT_DENY || decision.reason == REASON_DENIED_BY_RULE;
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

static void sweep_places(struct sweep *sweep, bool as_tunnel)
{
    struct sample *sample = &sweep->sample;
    CLEANUP(place_classes_free) struct place_classes countries = {0}, asns = {0};
    classify_places(sample, true, &countries);
    classify_places(sample, false, &asns);
    BUFFER_FOREACH(const struct buffer, country_class, &countries.classes) {
        BUFFER_FOREACH(const struct buffer, asn_class, &asns.classes) {
            sample->countries = NUMBERS_OF(country_class);
            sample->asns = NUMBERS_OF(asn_class);
            uint32_t country = sample->countries.items[0];
            sample->atlas.supposed =
                (struct place){{(char)(country >> 8), (char)country}, sample->asns.items[0]};
            sweep_times(sweep, as_tunnel ? SCHEME_TCP : SCHEME_HTTPS);
            if (!as_tunnel)
                sweep_times(sweep, SCHEME_HTTP);
        }
    }
}

/* `shared` are the entries that stay whatever the path. */
static void sweep_path(struct sweep *sweep, const struct found_path *found, struct numbers shared)
{
    struct sample *sample = &sweep->sample;
    SCOPED_BUFFER(entries);
    buffer_add_bytes(&entries, shared.items, shared.count * sizeof *shared.items);
    buffer_add(&entries, found->owners);
    numbers_settle(&entries);
    sample->entries = NUMBERS_OF(&entries);
    if (!sweep_has_suspect(sweep, sample->entries))
        return;
    sample->odd_path = found->odd;
    sample->path = found->path;
    path_read(&sample->question.path, found->path);
    sweep_places(sweep, false);
    path_free(&sample->question.path);
}

static void keep_path(struct slice path, bool odd, struct numbers owners, void *context)
{
    struct path_memory *memory = context;
    struct slice bytes = {(const char *)owners.items, owners.count * sizeof *owners.items};
    struct found_path found = {numbering_key(&memory->texts, numbering_add(&memory->texts, path)),
                               numbering_key(&memory->texts, numbering_add(&memory->texts, bytes)),
                               odd};
    BUFFER_PUSH(&memory->paths, found);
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

/* `patterned` are the entries that have paths. Other addresses and ports mostly have the same. */
static struct span find_paths(struct sweep *sweep, struct buffer *patterned, bool all_wanted)
{
    struct path_memory *memory = &sweep->path_memory;
    size_t count = BUFFER_COUNT(patterned, uint32_t);
    numbers_add(patterned, all_wanted);
    if (numbering_is_news(&memory->searches, buffer_slice(patterned))) {
        struct span span = {(uint32_t)BUFFER_COUNT(&memory->paths, struct found_path), 0};
        struct numbers entries = {BUFFER_ITEMS(patterned, uint32_t), count};
        CLEANUP(spellings_free) struct spellings spellings;
        spellings_init(&spellings, sweep->sample.effort);
        spellings.all_wanted = all_wanted;
        ENTRIES_FOREACH(entry, sweep->sample.pair, entries)
            add_patterns(&spellings, entry, *entry_at);
        spellings_explore(&spellings, keep_path, memory);
        span.count = (uint32_t)BUFFER_COUNT(&memory->paths, struct found_path) - span.first;
        BUFFER_PUSH(&memory->spans, span);
    }
    return BUFFER_ITEMS(&memory->spans,
                        struct span)[numbering_find(&memory->searches, buffer_slice(patterned))];
}

void sweep_forget_paths(struct sweep *sweep)
{
    numbering_free(&sweep->path_memory.searches);
    numbering_free(&sweep->path_memory.texts);
    buffer_free(&sweep->path_memory.spans);
    buffer_free(&sweep->path_memory.paths);
}

static void sweep_paths(struct sweep *sweep)
{
    struct sample *sample = &sweep->sample;
    SCOPED_BUFFER(shared);
    SCOPED_BUFFER(patterned);
    ENTRIES_FOREACH(entry, sample->pair, sample->by_method)
        numbers_add(entry->rule->paths.count ? &patterned : &shared, *entry_at);
    /* Whether there is a tunnel depends on rules that a request would not match. */
    if (sweep->may_tunnel)
        buffer_add_bytes(&shared, sample->by_port.items, sample->by_port.count * sizeof(uint32_t));

    if (!buffer_length(&patterned)) {
        sweep_path(sweep, &(struct found_path){SLICE("/")}, NUMBERS_OF(&shared));
        return;
    }
    struct span span = find_paths(sweep, &patterned, sweep_has_suspect(sweep, NUMBERS_OF(&shared)));
    for (size_t i = span.first; i < span.first + span.count; i++)
        sweep_path(sweep, &BUFFER_ITEMS(&sweep->path_memory.paths, struct found_path)[i],
                   NUMBERS_OF(&shared));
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
        if (rule_covers_method(entry->policy, entry->rule, &sample->question))
            numbers_add(&selected, *entry_at);
    sample->by_method = NUMBERS_OF(&selected);
    bool matters = sample->pair->weighs_denials;
    ENTRIES_FOREACH(entry, sample->pair, sample->by_method)
        matters |= entry->rule->kind != VERDICT_DENY;
    if (matters && (sweep->may_tunnel || sweep_has_suspect(sweep, sample->by_method)))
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
            method_add_upper(&upper, method);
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
