/* Gathers the sweep's samples into changes: one for each rule, and for each way that it differs. */
#include "policy/review/diff.h"

#include "common/clock.h"
#include "common/pattern.h"
#include "policy/review/change.h"

#include <stdlib.h>

#define BRIEF_CHANGES_MAX 25
#define EFFORT_OF_A_CHANGE (20 * EFFORT_OF_KEEPING)

struct gathering {
    struct buffer changes;
    struct numbering keys; /* numbered as the changes are */
    struct numbering families, profile_sets;
    struct buffer first_in_family;
    struct numbering listed; /* a change, a list's name and an item */
    struct buffer key;
};

static void gathering_free(struct gathering *gathering)
{
    BUFFER_FOREACH(struct change, change, &gathering->changes)
        json_decref(change->object);
    buffer_free(&gathering->changes);
    numbering_free(&gathering->keys);
    numbering_free(&gathering->families);
    numbering_free(&gathering->profile_sets);
    buffer_free(&gathering->first_in_family);
    numbering_free(&gathering->listed);
    buffer_free(&gathering->key);
}

static struct change *change_at(const struct gathering *gathering, uint32_t number)
{
    return &BUFFER_ITEMS(&gathering->changes, struct change)[number];
}

static struct slice item_key(struct gathering *gathering, const struct change *change,
                             const char *list, struct slice item)
{
    uint32_t number = (uint32_t)(change - change_at(gathering, 0));
    buffer_truncate(&gathering->key, 0);
    BUFFER_PUSH(&gathering->key, number);
    buffer_add_bytes(&gathering->key, list, strlen(list) + 1);
    buffer_add(&gathering->key, item);
    return buffer_slice(&gathering->key);
}

static void list(struct gathering *gathering, struct change *change, const char *name,
                 struct slice item)
{
    if (numbering_is_news(&gathering->listed, item_key(gathering, change, name, item)))
        json_append(change->object, name, json_slice(item));
}

/* A denied range lies over every name, so what lay under it is not told apart by rule. */
static bool drops_answers(const struct gain *gain)
{
    return gain->blamed == gain->barrier && !gain->blamed->host->pattern.count &&
           !gain->sample->question.to.host.literal;
}

/* A family's changes have one cause, and differ in when, where and why requests were kept out. */
static uint32_t family_of(struct gathering *gathering, const struct gain *gain)
{
    const struct decision *wide = &gain->sample->decisions[gain->wide];
    const struct rule *under = gain->barrier && !drops_answers(gain) ? gain->opener->rule : NULL;
    const uintptr_t traits[] = {(uintptr_t)gain->blamed->rule,
                                (uintptr_t)under,
                                gain->wide,
                                wide->verdict,
                                gain->reaches,
                                drops_answers(gain)};
    SCOPED_BUFFER(key);
    BUFFER_PUSH(&key, traits);
    grants_format(&key, &gain->secrets);
    if (numbering_is_news(&gathering->families, buffer_slice(&key)))
        numbers_add(&gathering->first_in_family, UNNUMBERED);
    return numbering_find(&gathering->families, buffer_slice(&key));
}

static struct change *change_for(struct gathering *gathering, const struct gain *gain,
                                 const struct buffer *profiles)
{
    const struct sample *sample = gain->sample;
    bool tunnel = sample->question.scheme == SCHEME_TCP;
    uint32_t family = family_of(gathering, gain),
             set = numbering_add(&gathering->profile_sets, buffer_slice(profiles));
    int64_t from = sample->earlier ? sample->question.now : 0;
    int64_t until =
        drops_answers(gain) && gain->until == gain->opener->rule->expires ? NEVER : gain->until;
    const int64_t key[] = {family, set, gain->dimension, sample->odd_path, tunnel, from, until};
    uint32_t number = numbering_add(&gathering->keys, SLICE_OF_BYTES(key));
    if (number < BUFFER_COUNT(&gathering->changes, struct change))
        return change_at(gathering, number);

    uint32_t *first = &BUFFER_ITEMS(&gathering->first_in_family, uint32_t)[family];
    struct change change =
        change_new(gain->wide == SIDE_NEW, gain->dimension, sample->pair, NUMBERS_OF(profiles));
    change.profiles = numbers_in(numbering_key(&gathering->profile_sets, set));
    change.from = from;
    change.until = until;
    change.odd = sample->odd_path;
    change.tunnel = tunnel;
    change.of_answers = drops_answers(gain);
    change.order = (size_t)(gain->blamed - pair_entry(sample->pair, 0));
    change.family = family;
    change.next_in_family = *first;
    *first = number;
    change_set_cause(&change, gain);
    json_object_set_new(change.object, "tunnel", json_boolean(tunnel));
    effort_spend(sample->effort, EFFORT_OF_A_CHANGE + EFFORT_OF_KEEPING * change.profiles.count);
    BUFFER_PUSH(&gathering->changes, change);
    return change_at(gathering, number);
}

/* Of two patterns that match one text, the one that spells more of it counts as the narrower. */
static size_t literal_length(struct slice pattern)
{
    size_t length = 0;
    for (size_t i = 0; i < pattern.length; i++)
        length += pattern.data[i] != '*';
    return 2 * length + !slice_contains(pattern, SLICE("**"));
}

/* A removed deny is shown by what lay under it, or by itself, whichever is the narrower. */
static const struct entry *narrower_host(const struct gain *gain)
{
    const struct entry *a = gain->opener, *b = gain->barrier;
    if (!b || !a->host->pattern.count != !b->host->pattern.count)
        return a;
    if (!a->host->pattern.count)
        return b->host->range.bits > a->host->range.bits ? b : a;
    return literal_length(policy_text(b->policy, b->host->pattern)) >
                   literal_length(policy_text(a->policy, a->host->pattern))
               ? b
               : a;
}

static void prefer_matching_path(const struct entry *entry, const struct path *path,
                                 struct slice *best)
{
    ROWS_FOREACH(struct rule_path, row, entry->policy, TABLE_PATHS, entry->rule->paths) {
        struct slice pattern = policy_text(entry->policy, row->as_sent);
        if (literal_length(pattern) > literal_length(*best) &&
            (path_pattern_matches(pattern, buffer_slice(&path->as_sent)) ||
             path_pattern_matches(policy_text(entry->policy, row->folded),
                                  buffer_slice(&path->folded))))
            *best = pattern;
    }
}

static void list_whereabouts(struct gathering *gathering, struct change *change,
                             const struct entry *entry, const struct sample *sample)
{
    if (!entry->host->pattern.count && !sample->question.to.host.literal)
        list(gathering, change, "addresses", slice_of(range_text(entry->host->range).text));
    ROWS_FOREACH(struct range, range, entry->policy, TABLE_RANGES, entry->rule->addresses)
        if (sample->address && range_touches(*range, *sample->address))
            list(gathering, change, "addresses", slice_of(range_text(*range).text));
    for (size_t i = 0;
         entry->rule->countries.count && sample->address && i < sample->countries.count; i++) {
        uint32_t code = sample->countries.items[i];
        const char country[] = {(char)(code >> 8), (char)code, '\0'};
        list(gathering, change, "countries", slice_of(code ? country : "an unknown country"));
    }
    for (size_t i = 0; entry->rule->asns.count && sample->address && i < sample->asns.count; i++) {
        CLEANUP(string_free) char *network = string_format("AS%u", sample->asns.items[i]);
        list(gathering, change, "networks",
             slice_of(sample->asns.items[i] ? network : "an unknown network"));
    }
}

static void add_gain(struct gathering *gathering, const struct gain *gain,
                     const struct buffer *profiles)
{
    const struct sample *sample = gain->sample;
    const struct entry *shown = narrower_host(gain), *const both[] = {gain->opener, gain->barrier};
    struct change *change = change_for(gathering, gain, profiles);
    struct slice path = SLICE("/**");
    SCOPED_BUFFER(host);
    change_offer_example(change, gain);
    policy_format_host(shown->policy, shown->host, &host);
    list(gathering, change, "hosts", buffer_slice(&host));
    for (size_t i = 0; i < COUNT_OF(both) && both[i]; i++) {
        if (!change->of_answers || both[i] == gain->barrier)
            list_whereabouts(gathering, change, both[i], sample);
        prefer_matching_path(both[i], &sample->question.path, &path);
    }
    list(gathering, change, "methods",
         change->tunnel || sample->other_methods ? SLICE("*") : sample->question.methods[0]);
    list(gathering, change, "paths", path);

    unsigned risks = change->widens ? gain_risks(gain, shown) : 0;
    if (risks & RISK_BIT(RISK_PUBLIC_WILDCARD))
        list(gathering, change, "public_hosts", buffer_slice(&host));
    if (risks & RISK_BIT(RISK_OPEN_HOST))
        list(gathering, change, "open_hosts", host_name(&sample->question.to.host));
    change->risks |= risks;
    effort_spend(sample->effort, 50 + buffer_length(profiles));
}

static bool take_sample(const struct sample *sample, void *context)
{
    bool blames_range = false;
    for (enum side wide = 0; wide < SIDE_COUNT; wide++) {
        struct gain gain;
        if (!gain_find(&gain, sample, wide))
            continue;
        /* A new profile is set beside the old common rules, but it had nothing to lose. */
        SCOPED_BUFFER(profiles);
        for (size_t i = 0; i < sample->profiles.count; i++)
            if (pair_profile(sample->pair, sample->profiles.items[i])->numbers[wide] !=
                ABSENT_PROFILE)
                numbers_add(&profiles, sample->profiles.items[i]);
        if (buffer_length(&profiles))
            add_gain(context, &gain, &profiles);
        blames_range |= drops_answers(&gain);
    }
    return blames_range;
}

static bool is_listed(struct gathering *gathering, const struct change *change, const char *name,
                      const char *item)
{
    return numbering_find(&gathering->listed, item_key(gathering, change, name, slice_of(item))) !=
           UNNUMBERED;
}

/* `everything` is the item that stands for all the others, if the list has one. */
static bool lists_all(struct gathering *gathering, const struct change *broad,
                      const struct change *narrow, const char *name, const char *everything)
{
    size_t i;
    const json_t *item;
    if (everything ? is_listed(gathering, broad, name, everything)
                   : !json_object_get(broad->object, name))
        return true;
    if (!json_object_get(narrow->object, name))
        return false;
    json_array_foreach(json_object_get(narrow->object, name), i, item)
        if (!is_listed(gathering, broad, name, json_string_value(item)))
            return false;
    return true;
}

/* Plain paths rank above odd ones, then tunnels above requests, and then it goes by dimension. */
static int breadth(const struct change *change)
{
    return -((change->odd * 2 + !change->tunnel) * DIMENSION_COUNT + (int)change->dimension);
}

/* Both are sorted. */
static bool has_all(struct numbers all, struct numbers some)
{
    size_t found = 0;
    for (size_t i = 0; i < all.count && found < some.count; i++)
        found += all.items[i] == some.items[found];
    return found == some.count;
}

/* Whether whoever has read `broad` learns nothing from `narrow`. It never holds both ways. */
static bool says_as_much(struct gathering *gathering, const struct change *broad,
                         const struct change *narrow)
{
    static const char *const lists[][2] = {{"hosts"},     {"methods", "*"}, {"addresses"},
                                           {"countries"}, {"networks"},     {"paths", "/**"}};
    bool same_scope = broad->profiles.count == narrow->profiles.count &&
                      broad->from == narrow->from && broad->until == narrow->until;
    if ((same_scope ? breadth(broad) <= breadth(narrow)
                    : broad->odd > narrow->odd || broad->tunnel < narrow->tunnel ||
                          broad->dimension == DIMENSION_SCHEME) ||
        broad->from > narrow->from || broad->until < narrow->until ||
        broad->profiles.count < narrow->profiles.count ||
        !has_all(broad->profiles, narrow->profiles))
        return false;
    /* The paths come last, and are not compared for odd spellings. */
    for (size_t i = 0; i < COUNT_OF(lists) - narrow->odd; i++)
        if (!lists_all(gathering, broad, narrow, lists[i][0], lists[i][1]))
            return false;
    return true;
}

static void absorb_into_broader(struct gathering *gathering, struct change *change)
{
    static const char *const evidence[] = {"open_hosts", "public_hosts"};
    uint32_t number = BUFFER_ITEMS(&gathering->first_in_family, uint32_t)[change->family];
    for (struct change *other; number != UNNUMBERED; number = other->next_in_family) {
        other = change_at(gathering, number);
        if (!says_as_much(gathering, other, change))
            continue;
        change->absorbed = true;
        other->risks |= change->risks & ~(other->tunnel ? RISK_BIT(RISK_WRITE_METHOD) : 0);
        for (size_t i = 0; i < COUNT_OF(evidence); i++) {
            size_t k;
            const json_t *host;
            json_array_foreach(json_object_get(change->object, evidence[i]), k, host)
                list(gathering, other, evidence[i], slice_of(json_string_value(host)));
        }
    }
}

static int compare_gravity(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    unsigned differing = a->risks ^ b->risks;
    if (a->widens != b->widens)
        return a->widens ? -1 : 1;
    if (differing) /* the lowest bit is the gravest risk */
        return a->risks & differing & -differing ? -1 : 1;
    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    return breadth(a) != breadth(b) ? breadth(b) - breadth(a)
                                    : (a->family > b->family) - (a->family < b->family);
}

json_t *diff_policies(const struct policy *old, const struct policy *fresh, int64_t now,
                      int64_t effort)
{
    CLEANUP(gathering_free) struct gathering gathering = {0};
    CLEANUP(pair_close) struct pair pair;
    pair_open(&pair, old, fresh, now);
    bool complete = sweep_pair(&pair, &(struct effort){effort}, take_sample, &gathering);
    BUFFER_FOREACH(struct change, change, &gathering.changes)
        absorb_into_broader(&gathering, change);
    diff_settings(&pair, &gathering.changes);

    json_t *changes = allocated(json_array());
    if (buffer_length(&gathering.changes))
        qsort(gathering.changes.data, BUFFER_COUNT(&gathering.changes, struct change),
              sizeof(struct change), compare_gravity);
    BUFFER_FOREACH(struct change, change, &gathering.changes) {
        if (change->absorbed)
            continue;
        change_finish(change);
        json_array_append(changes, change->object);
    }
    return allocated(json_pack("{sb sI so}", "complete", complete, "profiles",
                               (json_int_t)pair.live_profiles, "changes", changes));
}

json_t *diff_briefly(const struct policy *old, const struct policy *fresh)
{
    const size_t most = BRIEF_CHANGES_MAX;
    json_t *diff = diff_policies(old, fresh, clock_wall(), EFFORT_BRIEF);
    json_t *changes = json_object_get(diff, "changes");
    size_t count = json_array_size(changes);
    json_object_set_new(diff, "omitted", json_integer((json_int_t)(count - SMALLER(count, most))));
    while (count > most)
        json_array_remove(changes, --count);
    static const char *const kept[] = {"kind", "dimension", "profiles", "risks",  "summary",
                                       "rule", "file",      "line",     "example"};
    while (count--) {
        json_t *brief = allocated(json_object());
        for (size_t i = 0; i < COUNT_OF(kept); i++)
            json_object_set(brief, kept[i],
                            json_object_get(json_array_get(changes, count), kept[i]));
        json_array_set_new(changes, count, brief);
    }
    return diff;
}
