/* Sorts a log's requests into lessons: those that one rule could allow, or one cause keeps out. */
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "policy/explain.h"
#include "policy/method.h"
#include "policy/review/concern.h"
#include "policy/review/learn_lesson.h"

#define LESSONS_MAX 10000 /* that make rules, and again that are left out */
#define PATHS_SIZE_MAX (64 * MIB)
#define HELD_SIZE 160 /* about, for a member of an object */
#define NEW_PROFILES_MAX 1000
#define METHOD_MAX 32
#define SHOWN_RULE_MAX 200
#define SSH_PORT 22

struct learner {
    const struct curriculum *curriculum;
    struct table lessons;
    size_t lesson_counts[2]; /* by whether they are left out */
    size_t room;             /* for paths */
    json_t *new_profiles;    /* an object, as a set */
    uint64_t requests, allowed, unplaced, omitted;
};

/* A request that the policy does not allow. */
struct matter {
    const struct policy *policy;
    const struct recorded *recorded;
    struct question question;
    struct decision decision; /* on the request itself, though its CONNECT may have been refused */
    enum sight sight;
    const struct address *private_address;
    struct buffer concerns, fences;
    struct slice rule; /* that is the obstacle */
};

static void matter_free(struct matter *matter)
{
    buffer_free(&matter->concerns);
    buffer_free(&matter->fences);
}

/* The policy that was in force counts too: learning against `locked-down` forgets no deny. */
static enum obstacle obstacle_of(enum reason reason)
{
    static const enum obstacle obstacles[REASON_COUNT] = {
        [REASON_DENIED_BY_RULE] = OBSTACLE_DENIED,
        [REASON_APPROVAL_REQUIRED] = OBSTACLE_ASKED,
        [REASON_APPROVAL_DENIED] = OBSTACLE_ASKED,
        [REASON_METADATA_ADDRESS] = OBSTACLE_METADATA,
        [REASON_AMBIGUOUS_PATH] = OBSTACLE_FORBIDDEN,
        [REASON_PRIVATE_ADDRESS] = OBSTACLE_PRIVATE,
        [REASON_ADDRESS_NOT_ALLOWED] = OBSTACLE_ADDRESSES,
        [REASON_GEO_NOT_ALLOWED] = OBSTACLE_ADDRESSES,
        [REASON_RULE_EXPIRED] = OBSTACLE_EXPIRY,
        [REASON_SECRET_MISSING] = OBSTACLE_SECRET,
        [REASON_SECRET_NOT_BOUND] = OBSTACLE_SECRET,
        [REASON_SECRET_AMBIGUOUS] = OBSTACLE_SECRET,
        [REASON_OWN_CREDENTIAL] = OBSTACLE_SECRET,
    };
    return obstacles[reason];
}

static enum obstacle blame(struct matter *matter, enum obstacle obstacle, const struct rule *rule)
{
    matter->rule = rule ? policy_text(matter->policy, rule->name) : SLICE("");
    return obstacle;
}

static enum obstacle blame_recorded(struct matter *matter)
{
    matter->rule = matter->recorded->rule;
    return obstacle_of(matter->recorded->reason);
}

static bool secrets_are_names(struct slice secrets)
{
    struct error unused;
    struct slice name;
    for (size_t count = 1; slice_next(&secrets, ',', &name); count++)
        if (count > GRANTS_MAX || !identifier_check(name, "secret", &unused))
            return false;
    return true;
}

/* Whether a rule can say just this. */
static bool is_speakable(const struct matter *matter)
{
    const struct question *question = &matter->question;
    struct slice method = question->methods[0], secrets = matter->recorded->secrets;
    if (question->to.host.name[0] == '-' ||
        (secrets.length && (question->scheme != SCHEME_HTTPS || !secrets_are_names(secrets))))
        return false;
    return question->scheme == SCHEME_TCP ||
           (method.length <= METHOD_MAX && method_can_be_named(method) &&
            path_is_learnable(&question->path));
}

/* What a new rule for the same host would be a way round. */
static enum obstacle find_guard(const struct matter *matter, const struct rule *rule)
{
    bool live = matter->question.now < rule->expires;
    if (matter->sight == SIGHT_TUNNEL && live &&
        (rule->methods.count || rule->paths.count || rule->secret.count))
        return OBSTACLE_INSPECTED;
    if (rule->kind == VERDICT_DENY)
        return OBSTACLE_NONE;
    if (rule->expires != NEVER)
        return OBSTACLE_EXPIRY;
    if (rule_tests_address(rule))
        return OBSTACLE_ADDRESSES;
    bool kept =
        slice_lists(matter->recorded->secrets, ',', policy_text(matter->policy, rule->secret)) &&
        rule->own_credential != OWN_CREDENTIAL_DENY;
    return rule->secret.count && !kept ? OBSTACLE_SECRET : OBSTACLE_NONE;
}

/* Gathers the paths of the deny and ask rules. Returns any rule that names paths, or NULL. */
static const struct rule *find_fences(struct matter *matter)
{
    const struct rule *found = NULL;
    BUFFER_FOREACH(const struct concern, concern, &matter->concerns) {
        if (!concern->applies || !concern->rule->paths.count)
            continue;
        found = concern->rule;
        if (found->kind == VERDICT_ALLOW)
            continue;
        ROWS_FOREACH(struct rule_path, path, matter->policy, TABLE_PATHS, found->paths) {
            struct fence fence = {policy_text(matter->policy, path->as_sent),
                                  policy_text(matter->policy, path->folded)};
            BUFFER_PUSH(&matter->fences, fence);
        }
    }
    return found;
}

static enum obstacle find_obstacle(struct matter *matter)
{
    const struct question *question = &matter->question;
    const struct decision *decision = &matter->decision;
    enum reason then = matter->recorded->reason;
    if (obstacle_leaves_out(obstacle_of(decision->reason)))
        return blame(matter, obstacle_of(decision->reason), decision->rule);
    if (obstacle_leaves_out(obstacle_of(then)))
        return blame_recorded(matter);
    if (method_is_never_forwarded(question->methods[0]))
        return OBSTACLE_FORBIDDEN;
    if (!is_speakable(matter))
        return OBSTACLE_UNSPEAKABLE;

    concern_find(matter->policy, question, &matter->concerns);
    const struct rule *on_paths = find_fences(matter);
    if (matter->private_address || host_is_localhost(&question->to.host) ||
        then == REASON_PRIVATE_ADDRESS)
        return OBSTACLE_PRIVATE;
    BUFFER_FOREACH(const struct concern, concern, &matter->concerns)
        if (find_guard(matter, concern->rule))
            return blame(matter, find_guard(matter, concern->rule), concern->rule);
    if (obstacle_of(then))
        return blame_recorded(matter);
    if (matter->sight == SIGHT_TUNNEL && then == REASON_NOT_ALLOWED)
        return OBSTACLE_UNTRIED_TUNNEL;
    if (on_paths && matter->sight != SIGHT_REQUEST)
        return blame(matter, OBSTACLE_UNKNOWN_PATHS, on_paths);
    return OBSTACLE_NONE;
}

static void add_trait(struct buffer *key, struct slice text)
{
    text_add_printable(key, text);
    buffer_add_char(key, '\0');
}

/* The traits in their order, then the rest of what tells lessons apart. */
static void add_key(const struct matter *matter, enum obstacle obstacle, struct buffer *key)
{
    const struct question *question = &matter->question;
    bool makes_rule = !obstacle_leaves_out(obstacle);
    add_trait(key, matter->recorded->profile);
    authority_format(key, &question->to, 0);
    buffer_add_char(key, '\0');
    add_trait(key, slice_of(makes_rule ? scheme_name(question->scheme) : ""));
    add_trait(key, makes_rule ? matter->recorded->secrets : SLICE(""));
    if (makes_rule && matter->private_address)
        buffer_add_string(key, address_text(*matter->private_address).text);
    buffer_add_char(key, '\0');
    add_trait(key, slice_first(matter->rule, SHOWN_RULE_MAX));
    if (makes_rule)
        method_add_upper(key, question->methods[0]);
    buffer_printf(key, "%c%d %d", '\0', obstacle, makes_rule ? (int)matter->sight : 0);
}

static char *make_example(const struct recorded *recorded)
{
    SCOPED_BUFFER(text);
    buffer_add(&text, slice_first(recorded->question.methods[0], METHOD_MAX));
    buffer_add_string(&text, buffer_length(&text) ? " " : "");
    traffic_add_url(recorded, &text);
    return slice_to_string(buffer_slice(&text));
}

/* NULL if there are too many. */
static struct lesson *find_lesson(struct learner *learner, const struct matter *matter,
                                  enum obstacle obstacle)
{
    SCOPED_BUFFER(key);
    add_key(matter, obstacle, &key);
    struct table_entry *entry = table_find(&learner->lessons, buffer_slice(&key));
    if (entry)
        return CONTAINER_OF(entry, struct lesson, entry);
    size_t *count = &learner->lesson_counts[obstacle_leaves_out(obstacle)];
    if (*count == LESSONS_MAX)
        return NULL;
    ++*count;

    struct lesson *lesson = allocate(sizeof *lesson);
    lesson->key = memcpy(allocate(buffer_length(&key)), key.data, buffer_length(&key));
    lesson->sight = matter->sight;
    lesson->obstacle = obstacle;
    lesson->example = make_example(matter->recorded);
    const char *trait = lesson->key;
    for (size_t i = 0; i < TRAIT_COUNT; trait += strlen(trait) + 1)
        lesson->traits[i++] = trait;
    table_insert(&learner->lessons, &lesson->entry,
                 (struct slice){lesson->key, buffer_length(&key)});
    return lesson;
}

static bool add_path(struct learner *learner, struct lesson *lesson, const struct matter *matter)
{
    const char *method = lesson->traits[TRAIT_METHOD];
    struct sighting sighting = {
        .path = &matter->question.path,
        .count = matter->recorded->count,
        .writes = strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0,
        .has_secret = matter->recorded->secrets.length > 0,
        .fences = &matter->fences,
    };
    return matter->sight != SIGHT_REQUEST || obstacle_leaves_out(lesson->obstacle) ||
           path_tree_add(&lesson->paths, &sighting, &learner->room);
}

/* A deny or ask that the policy lacks fences nothing, so the requests that it held are kept. */
static void add_held(struct learner *learner, struct lesson *lesson, const struct matter *matter)
{
    if ((lesson->obstacle != OBSTACLE_DENIED && lesson->obstacle != OBSTACLE_ASKED) ||
        obstacle_leaves_out(obstacle_of(matter->decision.reason)))
        return;
    const struct question *question = &matter->question;
    struct slice folded = buffer_slice(&question->path.folded);
    SCOPED_BUFFER(key);
    method_add_upper(&key, question->methods[0]);
    buffer_add_char(&key, ' ');
    buffer_add(&key, matter->sight == SIGHT_REQUEST ? buffer_slice(&question->path.as_sent)
                                                    : SLICE("/**"));
    if (json_object_get(lesson->held, buffer_string(&key)))
        return;

    /* With no room left, it stands for every request. */
    size_t size = HELD_SIZE + buffer_length(&key) + folded.length;
    bool fits = size <= learner->room;
    learner->room -= fits ? size : 0;
    lesson->held = lesson->held ? lesson->held : allocated(json_object());
    json_object_set_new_nocheck(lesson->held, fits ? buffer_string(&key) : " /**",
                                json_stringn_nocheck(folded.data, folded.length));
}

static void file_under(struct learner *learner, struct matter *matter, enum obstacle obstacle)
{
    const struct recorded *recorded = matter->recorded;
    struct lesson *lesson = find_lesson(learner, matter, obstacle);
    if (!lesson || !add_path(learner, lesson, matter)) {
        if (obstacle_leaves_out(obstacle))
            learner->omitted += recorded->count;
        else
            file_under(learner, matter, blame(matter, OBSTACLE_TOO_MANY, NULL));
        return;
    }

    add_held(learner, lesson, matter);
    if ((!lesson->count || lesson->preset) && matter->sight != SIGHT_TUNNEL) {
        const char *preset =
            decision_suggest_preset(matter->policy, &matter->question, &matter->decision);
        lesson->preset = !lesson->count || preset == lesson->preset ? preset : NULL;
    }
    lesson->count += recorded->count;
    if (reason_info(recorded->reason)->denial)
        lesson->refused += recorded->count;
}

/* This very policy refused it and now allows it, so there was more to it than its record shows. */
static bool is_disguised(const struct matter *matter)
{
    return matter->recorded->reason == REASON_METHOD_NOT_ALLOWED &&
           slice_is(matter->recorded->policy, policy_digest(matter->policy));
}

static void study(struct learner *learner, struct matter *matter)
{
    const struct recorded *recorded = matter->recorded;
    struct question *question = &matter->question;
    if (traffic_decide(matter->policy, recorded, question, &matter->decision) &&
        matter->decision.verdict == VERDICT_ALLOW) {
        if (is_disguised(matter))
            file_under(learner, matter, OBSTACLE_DISGUISED);
        else
            learner->allowed += recorded->count;
        return;
    }

    const struct host *host = &question->to.host;
    const struct address *address = host->literal ? &host->address : recorded->address;
    if (address && address_classify((struct endpoint){*address, question->to.port},
                                    question->machine) == ADDRESS_PRIVATE)
        matter->private_address = address;
    if (matter->sight == SIGHT_CONNECTION && question->to.port == SSH_PORT)
        matter->sight = SIGHT_TUNNEL;
    if (matter->sight == SIGHT_CONNECTION)
        question->sent_method = SLICE("GET"); /* which is what its rule will allow */
    policy_decide(matter->policy, question, recorded->address, &matter->decision);
    if (traffic_is_unplaced(recorded, &matter->decision))
        learner->unplaced += recorded->count;
    else
        file_under(learner, matter, find_obstacle(matter));
}

static bool note_new_profile(struct learner *learner, struct slice name)
{
    CLEANUP(string_free) char *key = slice_to_string(name);
    if (json_object_size(learner->new_profiles) < NEW_PROFILES_MAX)
        json_object_set_new(learner->new_profiles, key, json_null());
    return json_object_get(learner->new_profiles, key) != NULL;
}

static void visit(const struct recorded *recorded, void *context)
{
    struct learner *learner = context;
    const struct curriculum *curriculum = learner->curriculum;
    if (curriculum->profile && !slice_is(recorded->profile, curriculum->profile))
        return;

    CLEANUP(matter_free)
    struct matter matter = {.policy = curriculum->policy,
                            .recorded = recorded,
                            .question = recorded->question,
                            .sight = recorded->sight};
    matter.question.now = curriculum->now;
    learner->requests += recorded->count;
    if (policy_find_profile(matter.policy, recorded->profile, &matter.question.profile)) {
        study(learner, &matter);
    } else if (note_new_profile(learner, recorded->profile)) {
        matter.question.profile = ABSENT_PROFILE;
        study(learner, &matter);
    } else {
        learner->omitted += recorded->count;
    }
}

static void free_lesson(struct table_entry *entry)
{
    struct lesson *lesson = CONTAINER_OF(entry, struct lesson, entry);
    path_tree_free(&lesson->paths);
    json_decref(lesson->held);
    free(lesson->example);
    free(lesson->key);
    free(lesson);
}

static void learner_free(struct learner *learner)
{
    table_clear(&learner->lessons, free_lesson);
    json_decref(learner->new_profiles);
}

json_t *learn_from_traffic(const struct curriculum *curriculum, struct error *error)
{
    CLEANUP(learner_free)
    struct learner learner = {
        .curriculum = curriculum, .room = PATHS_SIZE_MAX, .new_profiles = allocated(json_object())};
    struct traffic_gaps gaps;
    if (!traffic_read(&curriculum->logs, visit, &learner, &gaps, error))
        return NULL;

    json_t *new_profiles = json_array();
    for (void *at = json_object_iter(learner.new_profiles); at;
         at = json_object_iter_next(learner.new_profiles, at))
        json_array_append_new(new_profiles, json_string(json_object_iter_key(at)));

    bool has_profiles = json_array_size(new_profiles) ||
                        POLICY_ROWS(curriculum->policy, TABLE_PROFILES, struct span) > 1;
    json_t *proposal = allocated(json_pack(
        "{so s{sI sI sI sI sI sI} sb so}", "policy", json_printable(curriculum->source), "counts",
        "requests", (json_int_t)learner.requests, "allowed", (json_int_t)learner.allowed,
        "unplaced", (json_int_t)learner.unplaced, "omitted", (json_int_t)learner.omitted,
        "unjudged", (json_int_t)gaps.unjudged, "unreadable", (json_int_t)gaps.unreadable,
        "by_profile", has_profiles || curriculum->profile, "new_profiles", new_profiles));
    lessons_describe(&learner.lessons, proposal);
    return proposal;
}
