#include "policy/review/replay.h"

#include "common/json.h"
#include "common/wire.h"
#include "policy/explain.h"

#define GROUPS_MAX 10000

/* Requests that differ only in their paths and addresses, and that fare alike. */
struct group {
    struct table_entry entry;
    struct buffer key;
    uint64_t count, serial;
    json_t *change;
};

struct replay {
    const struct policy *old, *fresh;
    int64_t now;
    struct table groups;
    uint64_t requests, undecided, unplaced, omitted;
};

static bool ask(const struct policy *policy, const struct recorded *recorded, int64_t now,
                struct decision *decision)
{
    struct question question = recorded->question;
    question.now = now;
    *decision = (struct decision){.verdict = VERDICT_DENY, .reason = REASON_NOT_ALLOWED};
    return !policy_find_profile(policy, recorded->profile, &question.profile) ||
           traffic_decide(policy, recorded, &question, decision);
}

static bool gives_more(const struct decision *a, const struct decision *b)
{
    if (a->verdict != b->verdict)
        return a->verdict < b->verdict;
    for (size_t i = 0; i < a->grants.count; i++)
        if (!grants_have(&b->grants, a->grants.items[i].secret))
            return true;
    return a->tunnel && !b->tunnel;
}

static json_t *describe(const struct policy *policy, const struct decision *decision)
{
    SCOPED_BUFFER(secrets);
    grants_format(&secrets, &decision->grants);
    struct slice rule = decision->rule ? policy_text(policy, decision->rule->name) : SLICE("");
    return json_pack("{ss ss? so so sb}", "decision", verdict_name(decision->verdict), "reason",
                     reason_info(decision->reason)->code, "rule", json_text_or_null(rule), "secret",
                     json_text_or_null(buffer_slice(&secrets)), "tunnel", decision->tunnel);
}

static void add_outcome(const struct decision *decision, struct buffer *key)
{
    wire_put_number(key, (uintptr_t)decision->rule, sizeof(uintptr_t));
    wire_put_number(key, decision->reason, 1);
    wire_put_number(key, decision->tunnel, 1);
    grants_format(key, &decision->grants);
    buffer_add_char(key, '\n');
}

static void free_group(struct table_entry *entry)
{
    struct group *group = CONTAINER_OF(entry, struct group, entry);
    buffer_free(&group->key);
    json_decref(group->change);
    free(group);
}

static int compare_groups(const void *left, const void *right)
{
    const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

/* Leaves the table with its `most` commonest groups, in that order. */
static void keep_commonest(struct replay *replay, size_t most)
{
    size_t count = 0;
    struct group **groups = allocate((replay->groups.count + 1) * sizeof(struct group *));
    for (struct table_entry *at = table_oldest(&replay->groups); at; at = table_newer(at))
        groups[count++] = CONTAINER_OF(at, struct group, entry);
    qsort(groups, count, sizeof(struct group *), compare_groups);

    for (size_t i = 0; i < count; i++) {
        table_renew(&replay->groups, &groups[i]->entry);
        if (i < most)
            continue;
        replay->omitted += groups[i]->count;
        table_remove(&replay->groups, &groups[i]->entry);
        free_group(&groups[i]->entry);
    }
    free(groups);
}

static void count_change(struct replay *replay, const struct recorded *recorded,
                         const struct decision *before, const struct decision *after)
{
    const struct question *question = &recorded->question;
    struct slice method = slice_first(question->methods[0], SHOWN_METHOD_MAX);
    SCOPED_BUFFER(key);
    wire_put(&key, recorded->profile);
    wire_put(&key, method);
    wire_put(&key, host_name(&question->to.host));
    wire_put_number(&key, question->to.port, 2);
    wire_put_number(&key, question->scheme, 1);
    add_outcome(before, &key);
    add_outcome(after, &key);

    struct table_entry *entry = table_find(&replay->groups, buffer_slice(&key));
    if (entry) {
        CONTAINER_OF(entry, struct group, entry)->count += recorded->count;
        return;
    }
    if (replay->groups.count == GROUPS_MAX)
        keep_commonest(replay, GROUPS_MAX / 2);

    SCOPED_BUFFER(url);
    traffic_add_url(recorded, &url);
    struct group *group = allocate(sizeof *group);
    group->count = recorded->count;
    group->serial = replay->requests;
    group->change = allocated(json_pack(
        "{ss so so ss si so so}", "kind", gives_more(after, before) ? "widened" : "narrowed",
        "profile", json_text_or_null(recorded->profile), "method", json_text_or_null(method), "url",
        buffer_string(&url), "count", 0, "before", describe(replay->old, before), "after",
        describe(replay->fresh, after)));
    buffer_add(&group->key, buffer_slice(&key));
    table_insert(&replay->groups, &group->entry, buffer_slice(&group->key));
}

static void replay_one(const struct recorded *recorded, void *context)
{
    struct replay *replay = context;
    struct decision before, after;
    if (!ask(replay->old, recorded, replay->now, &before) ||
        !ask(replay->fresh, recorded, replay->now, &after)) {
        replay->undecided += recorded->count;
        return;
    }
    if (traffic_is_unplaced(recorded, &before) || traffic_is_unplaced(recorded, &after)) {
        replay->unplaced += recorded->count;
        return;
    }
    replay->requests += recorded->count;
    if (gives_more(&after, &before) || gives_more(&before, &after))
        count_change(replay, recorded, &before, &after);
}

static void replay_free(struct replay *replay)
{
    table_clear(&replay->groups, free_group);
}

json_t *replay_traffic(const struct traffic_logs *logs, const struct policy *old,
                       const struct policy *fresh, int64_t now, struct error *error)
{
    CLEANUP(replay_free) struct replay replay = {.old = old, .fresh = fresh, .now = now};
    struct traffic_gaps gaps;
    if (!traffic_read(logs, replay_one, &replay, &gaps, error))
        return NULL;

    keep_commonest(&replay, REPLAY_CHANGES_MAX);
    json_t *changes = allocated(json_array());
    for (struct table_entry *at = table_oldest(&replay.groups); at; at = table_newer(at)) {
        const struct group *group = CONTAINER_OF(at, struct group, entry);
        json_object_set_new(group->change, "count", json_integer((json_int_t)group->count));
        json_array_append(changes, group->change);
    }
    uint64_t skipped = gaps.unreadable + gaps.unjudged + replay.undecided + replay.unplaced;
    return allocated(json_pack("{sI sI sI so sI}", "requests", (json_int_t)replay.requests,
                               "skipped", (json_int_t)skipped, "unplaced",
                               (json_int_t)replay.unplaced, "changes", changes, "omitted",
                               (json_int_t)replay.omitted));
}
