/* The changes that no single request shows: profiles that come or go, limits and pauses. */
#include "common/clock.h"
#include "policy/pause.h"
#include "policy/review/change.h"

static void add(struct buffer *changes, struct change change, const struct buffer *summary)
{
    json_set_text(change.object, "summary", buffer_slice(summary));
    change.order = SIZE_MAX / 2 + buffer_length(changes);
    BUFFER_PUSH(changes, change);
}

/* Whether keeping to `limit` keeps a sandbox within `other`, over periods that start together. */
static bool implies(struct limit limit, struct limit other)
{
    int64_t length = period_length(limit.period), other_length = period_length(other.period);
    if (limit.most == UNLIMITED || limit.most > other.most)
        return false;
    if (length >= other_length || !limit.most)
        return true;
    return other_length != NEVER && (other_length + length - 1) / length <= other.most / limit.most;
}

static bool is_kept_by(const struct limits *limits, struct limit limit)
{
    bool kept = limit.most == UNLIMITED;
    for (enum period period = 0; period < PERIOD_COUNT; period++)
        kept |= implies((struct limit){limit.measure, period, limits->most[limit.measure][period]},
                        limit);
    return kept;
}

static void add_limits(struct buffer *out, const struct limits *limits, enum measure measure)
{
    const char *before = "";
    for (enum period period = 0; period < PERIOD_COUNT; period++) {
        struct limit limit = {measure, period, limits->most[measure][period]};
        SCOPED_BUFFER(text);
        if (limit.most == UNLIMITED)
            continue;
        limit_format(&text, limit);
        buffer_printf(out, "%s%s", before,
                      buffer_string(&text) + strlen(measure_name(measure)) + 2);
        before = " and ";
    }
    buffer_add_string(out, *before ? "" : "unlimited");
}

/* The row that gives the measure its limit, or the first of several. NULL if there is none. */
static const struct profile_limit *find_row(const struct policy *policy, uint32_t profile,
                                            enum measure measure)
{
    const struct profile_limit *found = NULL;
    const struct span all = {0, (uint32_t)POLICY_ROWS(policy, TABLE_LIMITS, struct profile_limit)};
    ROWS_FOREACH(struct profile_limit, row, policy, TABLE_LIMITS, all)
        if (row->limit.measure == measure &&
            (row->profile == profile || row->profile == EVERY_PROFILE) &&
            (!found || row->profile < found->profile ||
             (row->profile == found->profile && row->limit.period == found->limit.period &&
              row->limit.most < found->limit.most)))
            found = row;
    return found;
}

struct limit_changes {
    const struct pair *pair;
    struct buffer *changes;
    size_t first;          /* of the changes that are these */
    struct numbering keys; /* numbered from there */
};

static void note_limit(struct limit_changes *found, uint32_t number, bool widens,
                       const struct limits *limits, enum measure measure)
{
    const struct pair *pair = found->pair;
    const struct pair_profile *profile = pair_profile(pair, number);
    enum side side = SIDE_NEW;
    const struct profile_limit *row =
        find_row(pair->policies[side], profile->numbers[side], measure);
    if (!row) {
        side = SIDE_OLD;
        row = find_row(pair->policies[side], profile->numbers[side], measure);
    }
    SCOPED_BUFFER(summary);
    buffer_printf(&summary, "the limit on %s goes from ", measure_name(measure));
    add_limits(&summary, &limits[SIDE_OLD], measure);
    buffer_add_string(&summary, " to ");
    add_limits(&summary, &limits[SIDE_NEW], measure);

    CLEANUP(string_free)
    char *key = string_format("%d %p %s", widens, (const void *)row, buffer_string(&summary));
    if (!numbering_is_news(&found->keys, slice_of(key))) {
        struct change *same = BUFFER_ITEMS(found->changes, struct change) + found->first +
                              numbering_find(&found->keys, slice_of(key));
        json_append(same->object, "profiles", json_slice(profile->name));
        return;
    }
    struct change change = change_new(widens, DIMENSION_LIMIT, pair, (struct numbers){&number, 1});
    change.risks = widens ? RISK_BIT(RISK_LIMIT_LIFTED) : 0;
    change_set_place(&change, pair->policies[side], side, row->file, row->line);
    json_object_set_new(change.object, "limit", json_string(measure_name(measure)));
    add(found->changes, change, &summary);
}

static void diff_limits(struct limit_changes *found, uint32_t number)
{
    const struct pair_profile *profile = pair_profile(found->pair, number);
    struct limits limits[SIDE_COUNT];
    for (enum side side = 0; side < SIDE_COUNT; side++)
        policy_limits(found->pair->policies[side], profile->numbers[side], &limits[side]);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        for (enum side wide = 0; wide < SIDE_COUNT; wide++) {
            bool kept = true;
            for (enum period period = 0; period < PERIOD_COUNT; period++)
                kept &=
                    is_kept_by(&limits[wide], (struct limit){measure, period,
                                                             limits[!wide].most[measure][period]});
            if (!kept && profile->numbers[wide] != ABSENT_PROFILE)
                note_limit(found, number, wide == SIDE_NEW, limits, measure);
        }
    }
}

/* One change, with every profile for which that kind of event has stopped or begun to pause. */
static void diff_pause(const struct pair *pair, enum alert_kind kind, bool widens,
                       struct buffer *changes)
{
    enum side side = widens ? SIDE_OLD : SIDE_NEW; /* that pauses */
    const struct pause_trigger *first = NULL;
    SCOPED_BUFFER(numbers);
    for (uint32_t number = 0; number < pair->live_profiles; number++) {
        const uint32_t *own = pair_profile(pair, number)->numbers;
        const struct pause_trigger *row = policy_pauses_on(pair->policies[side], own[side], kind);
        if (!row || own[!side] == ABSENT_PROFILE ||
            policy_pauses_on(pair->policies[!side], own[!side], kind))
            continue;
        first = first ? first : row;
        BUFFER_PUSH(&numbers, number);
    }
    if (!first)
        return;

    const char *name = alert_kind_info(kind)->name;
    struct change change = change_new(widens, DIMENSION_PAUSE, pair, NUMBERS_OF(&numbers));
    change.risks = widens ? RISK_BIT(RISK_PAUSE_LIFTED) : 0;
    change_set_place(&change, pair->policies[side], side, first->file, first->line);
    json_object_set_new(change.object, "pause_on", json_string(name));
    SCOPED_BUFFER(summary);
    buffer_printf(&summary, "%s %s pauses a sandbox", name, widens ? "no longer" : "now");
    add(changes, change, &summary);
}

void diff_settings(const struct pair *pair, struct buffer *changes)
{
    struct limit_changes found = {pair, changes, BUFFER_COUNT(changes, struct change)};
    for (uint32_t number = 0; number < pair->live_profiles; number++)
        diff_limits(&found, number);
    numbering_free(&found.keys);
    for (enum alert_kind kind = 0; kind < ALERT_PAUSING_COUNT; kind++) {
        diff_pause(pair, kind, true, changes);
        diff_pause(pair, kind, false, changes);
    }

    for (uint32_t number = 0; number < BUFFER_COUNT(&pair->profiles, struct pair_profile);
         number++) {
        const struct pair_profile *profile = pair_profile(pair, number);
        bool is_new = profile->numbers[SIDE_OLD] == ABSENT_PROFILE;
        if (!is_new && profile->numbers[SIDE_NEW] != ABSENT_PROFILE)
            continue;
        SCOPED_BUFFER(summary);
        buffer_printf(&summary, "the profile %.*s %s", SLICE_ARGS(profile->name),
                      is_new ? "is new, and has the common rules besides its own"
                             : "is gone, so its sandboxes are refused everything");
        add(changes, change_new(is_new, DIMENSION_PROFILE, pair, (struct numbers){&number, 1}),
            &summary);
    }
}
