#include "cli/registrar.h"

#include "cli/announce.h"
#include "cli/survey.h"
#include "policy/policy.h"

#include <errno.h>

enum status registrar_announce(struct invocation *invocation, struct admin_record record,
                               json_t **replies)
{
    CLEANUP(json_decref_at)
    json_t *body = json_pack("{ss* ss}", "name", record.sandbox, "action", record.action);
    return announce(invocation, record, ROUTE_RELOAD_REGISTRY, body, replies);
}

static enum outcome announce_action(struct invocation *invocation, const char *action,
                                    const char *name)
{
    CLEANUP(json_decref_at) json_t *replies = NULL;
    CLEANUP(string_free) char *recorded = string_format("sandbox_%s", action);
    struct admin_record record = {.action = recorded, .sandbox = name};
    return registrar_announce(invocation, record, &replies) == STATUS_YES ? OUTCOME_DONE
                                                                          : OUTCOME_FAILED;
}

static enum outcome refuse_missing(struct invocation *invocation, const char *name)
{
    error_set(&invocation->error, "there is no sandbox \"%s\" in %s; see `eclusa sandbox ls`", name,
              invocation->home.directory);
    if (slice_starts_with(slice_of(name), SLICE("run-")))
        error_prefix(&invocation->error,
                     "a run has no password or secrets of its own, and is gone when it ends");
    return OUTCOME_MISSING;
}

enum outcome registrar_find(struct invocation *invocation, const char *name,
                            struct sandbox **sandbox)
{
    SCOPED_REGISTRY(registry, invocation);
    if (!identifier_check(slice_of(name), "sandbox", &invocation->error))
        return OUTCOME_INVALID;
    if (!registry_read(&registry, name, sandbox, &invocation->error))
        return OUTCOME_FAILED;
    return *sandbox && clock_wall() < (*sandbox)->expires ? OUTCOME_DONE
                                                          : refuse_missing(invocation, name);
}

static bool remove_stored(struct invocation *invocation, const char *name, bool *removed)
{
    SCOPED_REGISTRY(registry, invocation);
    return registry_lock(&registry, &invocation->error) &&
           registry_remove(&registry, name, removed, &invocation->error) &&
           registry_sync(&registry, &invocation->error);
}

/* With no server to ask, the policy that one would use is only a guess. */
static void warn_of_profile(const struct home *home, const char *name)
{
    struct error unused;
    uint32_t profile;
    CLEANUP(string_free) char *source = home_policy_source(home, NULL);
    CLEANUP(policy_release_at) struct policy *policy = policy_load(source, &unused);
    if (policy && !policy_find_profile(policy, slice_of(name), &profile))
        report("warning: %s has no profile \"%s\", so under it the sandbox is refused everything",
               source, name);
}

/* Where several servers share a home, one that can serve it is enough. */
static enum outcome judge_replies(struct invocation *invocation, const struct sandbox *sandbox,
                                  const json_t *replies)
{
    size_t i, servers = 0, with_profile = 0, untroubled = 0;
    const json_t *reply;
    const char *trouble = "";
    json_array_foreach(replies, i, reply) {
        const json_t *served = json_object_get(reply, "sandbox");
        servers += served != NULL;
        with_profile += json_is_true(json_object_get(served, "has_profile"));
        if (*json_text(served, "trouble"))
            trouble = json_text(served, "trouble");
        else
            untroubled += served != NULL;
    }
    if (!servers && !invocation->quiet)
        warn_of_profile(&invocation->home, sandbox->profile);
    if (servers && !with_profile) {
        error_set(&invocation->error, "the running policy has no profile \"%s\"", sandbox->profile);
        return OUTCOME_INVALID;
    }
    if (servers && !untroubled) {
        error_set(&invocation->error, "%s", trouble);
        return OUTCOME_TAKEN;
    }
    return OUTCOME_DONE;
}

static enum outcome store_new(struct invocation *invocation, const struct sandbox *sandbox)
{
    SCOPED_REGISTRY(registry, invocation);
    if (!registry_lock(&registry, &invocation->error))
        return OUTCOME_FAILED;
    errno = 0;
    if (!registry_add(&registry, sandbox, &invocation->error))
        return errno == EEXIST ? OUTCOME_TAKEN : OUTCOME_FAILED;
    if (registry_halt(&registry) && !invocation->quiet)
        report("warning: it starts paused, since `eclusa sandbox pause --all` is in force");
    return OUTCOME_DONE;
}

enum outcome registrar_create(struct invocation *invocation, const struct sandbox *sandbox)
{
    enum outcome outcome = store_new(invocation, sandbox);
    if (outcome != OUTCOME_DONE)
        return outcome;

    /* Saying which instances took it would mislead if it were then undone. */
    struct invocation telling = *invocation;
    CLEANUP(json_decref_at) json_t *replies = NULL;
    struct admin_record record = {.action = "sandbox_create", .sandbox = sandbox->name};
    telling.quiet = true;
    bool told = registrar_announce(&telling, record, &replies) == STATUS_YES;
    invocation->error = telling.error;
    outcome = told ? judge_replies(invocation, sandbox, replies) : OUTCOME_FAILED;

    bool removed = false;
    if (outcome == OUTCOME_DONE) {
        if (!invocation->quiet)
            report_replies(invocation, replies);
    } else if (remove_stored(&telling, sandbox->name, &removed) || removed) {
        announce_action(&telling, "rm", sandbox->name);
        error_prefix(&invocation->error, "nothing was created");
    } else {
        struct error cause = invocation->error;
        error_set(&invocation->error,
                  "the sandbox remains, so run `eclusa sandbox rm %s`: %s; and the undo failed: %s",
                  sandbox->name, cause.message, telling.error.message);
    }
    explicit_bzero(&telling, sizeof telling);
    return outcome;
}

static enum outcome store_pause(struct invocation *invocation, const char *name, bool paused)
{
    SCOPED_REGISTRY(registry, invocation);
    CLEANUP(sandbox_free_at) struct sandbox *sandbox = NULL;
    if (!registry_lock(&registry, &invocation->error))
        return OUTCOME_FAILED;
    enum outcome outcome = registrar_find(invocation, name, &sandbox);
    if (outcome != OUTCOME_DONE)
        return outcome;
    sandbox_set_paused(sandbox, paused, registry_halt(&registry));
    return registry_update(&registry, sandbox, &invocation->error) ? OUTCOME_DONE : OUTCOME_FAILED;
}

/* While a server runs on the file that declares a sandbox, its next start would undo a removal. */
static bool check_undeclared(struct invocation *invocation, const char *name)
{
    SCOPED_REGISTRY(registry, invocation);
    CLEANUP(sandbox_free_at) struct sandbox *sandbox = NULL;
    struct error unused;
    if (!registry_read(&registry, name, &sandbox, &unused) || !sandbox || !sandbox->declared_in)
        return true;
    CLEANUP(json_decref_at) json_t *file = json_printable(sandbox->declared_in);
    CLEANUP(json_decref_at)
    json_t *instances = survey_instances(&invocation->home, &unused);
    size_t i;
    const json_t *instance;
    json_array_foreach(instances, i, instance)
        if (json_equal(json_object_get(instance, "config"), file))
            return fail(
                &invocation->error,
                "%s is declared in %s; take it out there and restart the server, or pause it", name,
                sandbox->declared_in);
    return true;
}

static enum outcome store_removal(struct invocation *invocation, const char *name)
{
    bool removed;
    if (strcmp(name, DEFAULT_SANDBOX) == 0) {
        error_set(&invocation->error, "the default sandbox always exists; pause it instead");
        return OUTCOME_INVALID;
    }
    if (!check_undeclared(invocation, name))
        return OUTCOME_INVALID;
    if (!remove_stored(invocation, name, &removed))
        return OUTCOME_FAILED;
    return removed ? OUTCOME_DONE : OUTCOME_MISSING;
}

static json_t *ask_quietly(struct invocation *invocation, const char *route, const char *name,
                           const char *action)
{
    CLEANUP(json_decref_at) json_t *body = json_pack("{ss ss*}", "name", name, "action", action);
    return instances_ask(&invocation->home, "POST", route, body, &invocation->error);
}

static enum outcome act_on_run(struct invocation *invocation, const char *name, const char *action)
{
    CLEANUP(json_decref_at) json_t *replies = ask_quietly(invocation, ROUTE_RUN, name, action);
    enum outcome outcome = replies ? refuse_missing(invocation, name) : OUTCOME_FAILED;
    size_t i;
    const json_t *reply;
    json_array_foreach(replies, i, reply) {
        if (*json_text(reply, "error")) {
            error_set(&invocation->error, "instance %lld may have it, but: %s",
                      json_count(reply, "pid"), json_text(reply, "message"));
            outcome = OUTCOME_FAILED;
        } else if (!json_object_get(reply, "unaffected")) {
            invocation->error.message[0] = '\0';
            return OUTCOME_DONE;
        }
    }
    return outcome;
}

enum outcome registrar_act(struct invocation *invocation, const char *name, const char *action)
{
    if (!identifier_check(slice_of(name), "sandbox", &invocation->error))
        return OUTCOME_INVALID;
    enum outcome outcome = strcmp(action, "rm") == 0
                               ? store_removal(invocation, name)
                               : store_pause(invocation, name, strcmp(action, "pause") == 0);
    if (outcome != OUTCOME_MISSING)
        return outcome == OUTCOME_DONE ? announce_action(invocation, action, name) : outcome;

    /* An earlier removal may have reached the registry and not an instance. */
    json_decref(ask_quietly(invocation, ROUTE_RELOAD_REGISTRY, name, NULL));
    return act_on_run(invocation, name, action);
}

static bool store_halt(struct invocation *invocation, bool halted)
{
    SCOPED_REGISTRY(registry, invocation);
    if (!registry_lock(&registry, &invocation->error))
        return false;
    /* A second halt differs from the first, so it also holds those that were resumed since. */
    int64_t now = clock_wall(), old = registry_halt(&registry);
    return registry_set_halt(&registry, halted ? now + (now == old) : 0, &invocation->error);
}

enum outcome registrar_halt(struct invocation *invocation, bool halted)
{
    return store_halt(invocation, halted)
               ? announce_action(invocation, halted ? "pause_all" : "resume_all", NULL)
               : OUTCOME_FAILED;
}

static bool list_stored(struct invocation *invocation, const char *only, struct buffer *all)
{
    SCOPED_REGISTRY(registry, invocation);
    SCOPED_BUFFER(names);
    if (only)
        buffer_add_bytes(&names, only, strlen(only) + 1);
    else if (!registry_list(&registry, &names, &invocation->error))
        return false;

    int64_t halt = registry_halt(&registry);
    for (struct slice rest = buffer_slice(&names), name; slice_cut(rest, '\0', &name, &rest);) {
        CLEANUP(sandbox_free_at) struct sandbox *sandbox = NULL;
        struct error error;
        json_t *described = NULL;
        if (!registry_read(&registry, name.data, &sandbox, &error))
            described = json_pack("{so ss so}", "name", json_slice(name), "state", "damaged",
                                  "problem", json_printable(error.message));
        else if (sandbox && clock_wall() < sandbox->expires)
            described = json_sandbox(sandbox, halt);
        if (described)
            buffer_add_bytes(all, &described, sizeof(json_t *));
    }
    return true;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(json_text(*(json_t *const *)left, "name"),
                  json_text(*(json_t *const *)right, "name"));
}

json_t *registrar_list(struct invocation *invocation, const char *name)
{
    SCOPED_BUFFER(all);
    CLEANUP(json_decref_at)
    json_t *instances = survey_instances(&invocation->home, &invocation->error);
    if (!instances || !list_stored(invocation, name, &all))
        return NULL;
    if (!invocation->quiet)
        survey_leave_out_silent(instances);
    size_t i;
    json_t *instance;
    json_array_foreach(instances, i, instance) {
        json_t *run = json_object_get(instance, "run");
        if (run && (!name || strcmp(json_text(run, "name"), name) == 0))
            buffer_add_bytes(&all, &(json_t *){json_incref(run)}, sizeof(json_t *));
    }

    json_t *sorted = allocated(json_array()), **items = BUFFER_ITEMS(&all, json_t *);
    size_t count = BUFFER_COUNT(&all, json_t *);
    if (items)
        qsort(items, count, sizeof(json_t *), compare_names);
    for (i = 0; items && i < count; i++)
        json_array_append_new(sorted, items[i]);
    return sorted;
}

json_t *registrar_describe(struct invocation *invocation, struct sandbox *sandbox,
                           const struct viewpoint *viewpoint)
{
    SCOPED_REGISTRY(registry, invocation);
    json_t *variables = environment_of(invocation, sandbox, viewpoint);
    if (!variables)
        return NULL;
    json_t *described = json_sandbox(sandbox, registry_halt(&registry));
    json_object_update_new(described,
                           json_pack("{ss so}", "password", sandbox->password, "env", variables));
    return described;
}
