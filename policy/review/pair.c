#include "policy/review/pair.h"

#include "common/wire.h"

static void add_rows(struct buffer *key, const struct policy *policy, enum image_table table,
                     struct span span, size_t size)
{
    wire_put(key, (struct slice){POLICY_TABLE(policy, table, char) + span.first * size,
                                 span.count * size});
}

/* All that the decision reads of a rule, but its hosts and its profile. */
static void describe_terms(struct buffer *key, const struct policy *policy, const struct rule *rule)
{
    const int64_t numbers[] = {rule->kind,          rule->expires,     rule->tunnel,
                               rule->optional,      rule->masks,       rule->own_credential,
                               rule->methods.count, rule->paths.count, rule->countries.count,
                               rule->asns.count};
    BUFFER_PUSH(key, numbers);
    wire_put(key, policy_text(policy, rule->secret));
    ROWS_FOREACH(struct span, method, policy, TABLE_METHODS, rule->methods)
        wire_put(key, policy_text(policy, *method));
    ROWS_FOREACH(struct rule_path, path, policy, TABLE_PATHS, rule->paths) {
        wire_put(key, policy_text(policy, path->as_sent));
        wire_put(key, policy_text(policy, path->folded));
    }
    ROWS_FOREACH(struct place, place, policy, TABLE_PLACES, rule->countries)
        BUFFER_PUSH(key, place->country);
    ROWS_FOREACH(struct place, place, policy, TABLE_PLACES, rule->asns)
        BUFFER_PUSH(key, place->asn);
    add_rows(key, policy, TABLE_RANGES, rule->addresses, sizeof(struct range));
}

/* Appends the pair's number for each of the side's profiles. */
static void match_profiles(struct pair *pair, enum side side, struct numbering *names,
                           struct buffer *numbers)
{
    const struct policy *policy = pair->policies[side];
    for (uint32_t i = 0; i < POLICY_ROWS(policy, TABLE_PROFILES, struct span); i++) {
        struct slice name =
            policy_text(policy, POLICY_TABLE(policy, TABLE_PROFILES, struct span)[i]);
        struct pair_profile profile = {name, {ABSENT_PROFILE, ABSENT_PROFILE}};
        if (numbering_is_news(names, name))
            BUFFER_PUSH(&pair->profiles, profile);
        uint32_t number = numbering_find(names, name);
        BUFFER_ITEMS(&pair->profiles, struct pair_profile)[number].numbers[side] = i;
        numbers_add(numbers, number);
    }
}

static void add_entries(struct pair *pair, enum side side, struct numbers profiles,
                        struct numbering *terms)
{
    const struct policy *policy = pair->policies[side];
    const struct span all = {0, (uint32_t)policy_rule_count(policy)};
    SCOPED_BUFFER(key);
    ROWS_FOREACH(struct rule, rule, policy, TABLE_RULES, all) {
        struct entry entry = {side, policy, rule, .profile = EVERY_PROFILE};
        if (rule->profile < profiles.count)
            entry.profile = profiles.items[rule->profile];
        if (entry.profile != EVERY_PROFILE && entry.profile >= pair->live_profiles)
            continue;
        buffer_truncate(&key, 0);
        describe_terms(&key, policy, rule);
        uint32_t shared = numbering_add(terms, buffer_slice(&key));
        ROWS_FOREACH(struct rule_host, host, policy, TABLE_HOSTS, rule->hosts) {
            const uint32_t own[] = {shared, entry.profile, host->first_port, host->last_port};
            entry.host = host;
            entry.terms = numbering_add(terms, SLICE_OF_BYTES(own));
            BUFFER_PUSH(&pair->entries, entry);
        }
    }
}

static struct slice identity_of(const struct entry *entry, struct buffer *key)
{
    buffer_truncate(key, 0);
    BUFFER_PUSH(key, entry->terms);
    BUFFER_PUSH(key, entry->host->range);
    buffer_add(key, policy_text(entry->policy, entry->host->pattern));
    return buffer_slice(key);
}

static void find_suspects(struct pair *pair)
{
    struct numbering said[SIDE_COUNT] = {0};
    SCOPED_BUFFER(key);
    BUFFER_FOREACH(const struct entry, entry, &pair->entries)
        numbering_add(&said[entry->side], identity_of(entry, &key));
    BUFFER_FOREACH(struct entry, entry, &pair->entries)
        entry->suspect =
            entry->rule->expires > pair->now &&
            numbering_find(&said[!entry->side], identity_of(entry, &key)) == UNNUMBERED;
    numbering_free(&said[SIDE_OLD]);
    numbering_free(&said[SIDE_NEW]);
}

void pair_open(struct pair *pair, const struct policy *old, const struct policy *fresh, int64_t now)
{
    *pair = (struct pair){.policies = {old, fresh}, .now = now};
    SCOPED_NUMBERING(names);
    SCOPED_NUMBERING(terms);
    SCOPED_BUFFER(old_profiles);
    SCOPED_BUFFER(new_profiles);
    match_profiles(pair, SIDE_NEW, &names, &new_profiles);
    pair->live_profiles = numbering_count(&names);
    match_profiles(pair, SIDE_OLD, &names, &old_profiles);
    add_entries(pair, SIDE_OLD, NUMBERS_OF(&old_profiles), &terms);
    add_entries(pair, SIDE_NEW, NUMBERS_OF(&new_profiles), &terms);
    find_suspects(pair);
}

void pair_close(struct pair *pair)
{
    buffer_free(&pair->entries);
    buffer_free(&pair->profiles);
}
