/* Weighs the lessons of each host against each other, and makes rules of them. */
#include "common/json.h"
#include "common/pattern.h"
#include "policy/review/learn_lesson.h"

static const struct {
    const char *code, *message;
} obstacles[OBSTACLE_COUNT] = {
    [OBSTACLE_PRIVATE] = {"private_address", "the address is private"},
    [OBSTACLE_SECRET] = {"guarded_secret", "it would be a way round another rule's secret"},
    [OBSTACLE_ADDRESSES] = {"guarded_addresses",
                            "it would be a way round another rule's addresses"},
    [OBSTACLE_EXPIRY] = {"guarded_expiry", "it would be a way round another rule's expiry"},
    [OBSTACLE_UNKNOWN_PATHS] = {"unknown_paths", "a rule names paths here, and the log has none"},
    [OBSTACLE_INSPECTED] = {"inspected", "other rules need this host inspected"},
    [OBSTACLE_UNTRIED_TUNNEL] = {"refused_tunnel", "no policy has allowed this tunnel before"},
    [OBSTACLE_MIXED_SECRETS] = {"mixed_secrets", "like requests had another secret, or none"},
    [OBSTACLE_HELD_BACK] = {"held_back", "it would allow a request that a deny or ask held back"},
    [OBSTACLE_DENIED] = {"denied", "a rule denies it"},
    [OBSTACLE_ASKED] = {"asked", "a rule asks for approval"},
    [OBSTACLE_METADATA] = {"metadata_address", "cloud metadata is never reachable"},
    [OBSTACLE_FORBIDDEN] = {"forbidden", "no rule can allow this method, or a \"..\" in a path"},
    [OBSTACLE_UNSPEAKABLE] = {"inexpressible",
                              "no rule can say just this, as with a \"*\" in a path"},
    [OBSTACLE_DISGUISED] = {"hidden_method",
                            "refused for a WebSocket, a body or an override that no record shows"},
    [OBSTACLE_TOO_MANY] = {"too_many", "there are too many different requests"},
};

/* Pairs of patterns to compare in all. Past that, any two lessons are taken to overlap. */
#define COMPARISONS_MAX 20000000

static bool share(const struct lesson *a, const struct lesson *b, enum trait trait)
{
    return strcmp(a->traits[trait], b->traits[trait]) == 0;
}

static int compare_lessons(const void *left, const void *right)
{
    return slice_compare((*(struct lesson *const *)left)->entry.key,
                         (*(struct lesson *const *)right)->entry.key);
}

static void list_patterns(const struct lesson *lesson, struct buffer *out)
{
    struct learned_path all = {.pattern = "/**", .count = lesson->count};
    if (lesson->sight == SIGHT_REQUEST)
        path_tree_list(&lesson->paths, out);
    else
        BUFFER_PUSH(out, all);
}

/* Whether some segment could match both. It errs towards yes. */
static bool segments_meet(struct slice a, struct slice b)
{
    return (slice_has(a, '*') && slice_has(b, '*')) || path_pattern_matches(a, b) ||
           path_pattern_matches(b, a);
}

static bool patterns_meet(struct slice a, struct slice b)
{
    struct slice ours, theirs;
    if (slice_is(a, "/**") || slice_is(b, "/**"))
        return true;
    while (a.data && b.data)
        if (slice_next(&a, '/', &ours) && slice_next(&b, '/', &theirs) &&
            !segments_meet(ours, theirs))
            return false;
    return !a.data && !b.data;
}

/* Whether its secret would meet another's, or go by a "*" to requests that had none. */
static bool secret_spreads(const struct lesson *lesson, const struct lesson *other, size_t *effort)
{
    if (!*lesson->traits[TRAIT_SECRETS] || share(lesson, other, TRAIT_SECRETS) ||
        !share(lesson, other, TRAIT_METHOD) || !share(lesson, other, TRAIT_SCHEME))
        return false;

    SCOPED_BUFFER(ours);
    SCOPED_BUFFER(theirs);
    if (*effort > COMPARISONS_MAX)
        return true;
    list_patterns(lesson, &ours);
    list_patterns(other, &theirs);
    BUFFER_FOREACH(const struct learned_path, our, &ours) {
        *effort += BUFFER_COUNT(&theirs, struct learned_path);
        BUFFER_FOREACH(const struct learned_path, their, &theirs) {
            struct slice a = slice_of(our->pattern), b = slice_of(their->pattern);
            bool rival = *other->traits[TRAIT_SECRETS];
            if (rival ? patterns_meet(a, b) : !slice_equal(a, b) && path_pattern_matches(a, b))
                return true;
        }
    }
    return false;
}

static bool has_method(const struct lesson *lesson, struct slice method)
{
    if (lesson->sight == SIGHT_CONNECTION && method.length)
        return slice_is(method, "GET") || slice_is(method, "HEAD");
    return !method.length || lesson->sight == SIGHT_TUNNEL ||
           slice_is(method, lesson->traits[TRAIT_METHOD]);
}

/* Whether its rule would match, in either reading, a request that `other` holds. */
static bool reaches_held(const struct lesson *lesson, const struct lesson *other, size_t *effort)
{
    if (!other->held || *effort > COMPARISONS_MAX)
        return other->held != NULL;

    SCOPED_BUFFER(patterns);
    list_patterns(lesson, &patterns);
    BUFFER_FOREACH(const struct learned_path, each, &patterns) {
        CLEANUP(path_free) struct path pattern;
        path_read(&pattern, slice_of(each->pattern));
        *effort += json_object_size(other->held);
        const char *key;
        const json_t *value;
        json_object_foreach(other->held, key, value) {
            struct slice method, as_sent;
            struct slice folded = {json_string_value(value), json_string_length(value)};
            slice_cut(slice_of(key), ' ', &method, &as_sent);
            if (*effort > COMPARISONS_MAX ||
                (has_method(lesson, method) &&
                 (patterns_meet(slice_of(each->pattern), as_sent) ||
                  path_pattern_matches(buffer_slice(&pattern.folded), folded))))
                return true;
        }
    }
    return false;
}

/* Settles what the lessons of one host and profile mean for each other. */
static void reconcile(struct lesson *const *lessons, size_t count, size_t *effort)
{
    struct lesson *telling = NULL; /* it shows what connections to the host are for */
    bool inspected = false;
    for (size_t i = 0; i < count; i++) {
        struct lesson *lesson = lessons[i];
        if (obstacle_leaves_out(lesson->obstacle) || lesson->sight == SIGHT_CONNECTION ||
            !lesson->count)
            continue;
        inspected |= !lesson->obstacle && lesson->sight != SIGHT_TUNNEL;
        if (!telling || lesson->obstacle < telling->obstacle)
            telling = lesson;
    }

    for (size_t i = 0; i < count; i++) {
        struct lesson *lesson = lessons[i];
        if (lesson->sight == SIGHT_CONNECTION && !obstacle_leaves_out(lesson->obstacle) &&
            telling) {
            telling->count += lesson->count;
            telling->refused += lesson->refused;
            lesson->count = 0;
        }
        if (!lesson->obstacle && lesson->sight == SIGHT_TUNNEL && inspected)
            lesson->obstacle = OBSTACLE_INSPECTED;
        for (size_t j = 0; !lesson->obstacle && j < count; j++) {
            if (secret_spreads(lesson, lessons[j], effort)) {
                lesson->obstacle = OBSTACLE_MIXED_SECRETS;
            } else if (reaches_held(lesson, lessons[j], effort)) {
                lesson->obstacle = OBSTACLE_HELD_BACK;
                lesson->traits[TRAIT_RULE] = lessons[j]->traits[TRAIT_RULE];
            }
        }
    }
}

static void add_to(json_t *object, const char *key, uint64_t amount)
{
    json_int_t sum = json_count(object, key) + (json_int_t)amount;
    json_object_set_new(object, key, json_integer(sum));
}

static void add_obstacle(json_t *object, const struct lesson *lesson)
{
    json_object_set_new(object, "why", json_string(obstacles[lesson->obstacle].code));
    json_object_set_new(object, "message", json_string(obstacles[lesson->obstacle].message));
    json_set_text(object, "rule", slice_of(lesson->traits[TRAIT_RULE]));
}

static json_t *describe_left_out(const struct lesson *lesson)
{
    json_t *object = allocated(json_pack("{ss ss ss sI}", "profile", lesson->traits[TRAIT_PROFILE],
                                         "host", lesson->traits[TRAIT_HOST], "example",
                                         lesson->example, "count", (json_int_t)lesson->count));
    add_obstacle(object, lesson);
    return object;
}

/* All of a rule but its methods and counts. Lessons for which this is the same share the rule. */
static json_t *describe_conditions(const struct lesson *lesson, const struct buffer *paths)
{
    static const char *const sights[] = {
        [SIGHT_REQUEST] = "requests",
        [SIGHT_METHOD] = "methods",
        [SIGHT_CONNECTION] = "connections",
        [SIGHT_TUNNEL] = "tunnels",
    };
    json_t *patterns = json_array(), *secrets = json_array();
    BUFFER_FOREACH(const struct learned_path, path, paths)
        json_array_append_new(patterns, json_string(path->pattern));
    for (struct slice rest = slice_of(lesson->traits[TRAIT_SECRETS]), name;
         rest.length && slice_next(&rest, ',', &name);)
        json_array_append_new(secrets, json_slice(name));

    json_t *rule = allocated(
        json_pack("{ss ss ss ss so so so sb}", "profile", lesson->traits[TRAIT_PROFILE], "host",
                  lesson->traits[TRAIT_HOST], "scheme", lesson->traits[TRAIT_SCHEME], "seen",
                  sights[lesson->sight], "paths", patterns, "secrets", secrets, "address",
                  json_text_or_null(slice_of(lesson->traits[TRAIT_ADDRESS])), "tunnel",
                  lesson->sight == SIGHT_TUNNEL));
    if (lesson->obstacle)
        add_obstacle(rule, lesson);
    return rule;
}

/* `known` holds the rules so far, by their conditions. */
static void add_rule(json_t *rules, json_t *known, const struct lesson *lesson)
{
    SCOPED_BUFFER(paths);
    path_tree_list(&lesson->paths, &paths);
    json_auto_t *conditions = describe_conditions(lesson, &paths);
    CLEANUP(string_free) char *key = allocated(json_dumps(conditions, JSON_COMPACT));
    json_auto_t *preset = lesson->preset ? json_string(lesson->preset) : json_null();
    json_t *rule = json_object_get(known, key);
    if (!rule) {
        rule = conditions;
        json_object_set_new(rule, "methods", json_array());
        json_object_set_new(rule, "path_counts", json_object());
        json_object_set_new(rule, "path_examples", json_object());
        json_object_set(rule, "preset", preset);
        json_object_set(known, key, rule);
        json_array_append(rules, rule);
    }

    json_t *methods = json_object_get(rule, "methods");
    if (lesson->sight == SIGHT_CONNECTION) {
        json_array_append_new(methods, json_string("GET"));
        json_array_append_new(methods, json_string("HEAD"));
    } else if (lesson->sight != SIGHT_TUNNEL) {
        json_array_append_new(methods, json_string(lesson->traits[TRAIT_METHOD]));
    }
    BUFFER_FOREACH(const struct learned_path, path, &paths) {
        add_to(json_object_get(rule, "path_counts"), path->pattern, path->count);
        if (strchr(path->pattern, '*'))
            json_set_text(json_object_get(rule, "path_examples"), path->pattern,
                          slice_of(path->example));
    }
    if (!json_equal(json_object_get(rule, "preset"), preset))
        json_object_set_new(rule, "preset", json_null());
    add_to(rule, "count", lesson->count);
    add_to(rule, "refused", lesson->refused);
}

void lessons_describe(const struct table *lessons, json_t *proposal)
{
    size_t count = 0, effort = 0;
    struct lesson **sorted = allocate((lessons->count + 1) * sizeof(struct lesson *));
    for (struct table_entry *at = table_oldest(lessons); at; at = table_newer(at))
        sorted[count++] = CONTAINER_OF(at, struct lesson, entry);
    qsort(sorted, count, sizeof(struct lesson *), compare_lessons);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && share(sorted[first], sorted[end], TRAIT_PROFILE) &&
               share(sorted[first], sorted[end], TRAIT_HOST))
            end++;
        reconcile(sorted + first, end - first, &effort);
    }

    static const char *const lists[] = {"rules", "suggestions", "left_out"};
    json_t *counts = json_object_get(proposal, "counts");
    json_auto_t *known = allocated(json_object());
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        json_object_set_new(proposal, lists[i], json_array());
        add_to(counts, lists[i], 0);
    }
    for (size_t i = 0; i < count; i++) {
        const struct lesson *lesson = sorted[i];
        bool left_out = obstacle_leaves_out(lesson->obstacle);
        const char *list = lists[left_out ? 2 : lesson->obstacle != OBSTACLE_NONE];
        add_to(counts, list, lesson->count);
        if (left_out)
            json_array_append_new(json_object_get(proposal, list), describe_left_out(lesson));
        else if (lesson->count)
            add_rule(json_object_get(proposal, list), known, lesson);
    }
    free(sorted);
}
