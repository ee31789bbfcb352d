/* eclusa reload and status, and how any command tells the running instances of a change. */
#include "cli/diff_print.h"
#include "cli/system_service.h"

#include <stdio.h>

static bool wants_json;

static void complain(struct invocation *invocation, const struct error *error)
{
    if (invocation->quiet)
        invocation->error = *error;
    else
        report("%s", error->message);
}

void report_replies(const struct invocation *invocation, const json_t *replies)
{
    size_t i, k;
    const json_t *reply, *problem;
    json_array_foreach(replies, i, reply) {
        const json_t *policy = json_object_get(reply, "policy");
        long long pid = json_count(reply, "pid");
        if (json_is_true(json_object_get(reply, "unaffected")))
            report("instance %lld does not read this file; its policy is %s", pid,
                   json_text(policy, "source"));
        else if (policy)
            report("instance %lld took it (policy %s, %.12s)", pid, json_text(policy, "source"),
                   json_text(policy, "digest"));
        json_array_foreach(json_object_get(reply, "problems"), k, problem)
            report("instance %lld has a problem: %s", pid,
                   json_is_string(problem) ? json_string_value(problem) : "");
    }
    if (!json_array_size(replies))
        report("no instance is running in %s, so none had to be told", invocation->home.directory);
}

json_t *tell_instances(struct invocation *invocation, const char *route, const json_t *body,
                       bool *all_took)
{
    json_t *replies = instances_ask(&invocation->home, "POST", route, body, &invocation->error);
    *all_took = replies != NULL;
    if (replies && !invocation->quiet)
        report_replies(invocation, replies);
    size_t i;
    const json_t *reply;
    json_array_foreach(replies, i, reply) {
        if (!*json_text(reply, "error"))
            continue;
        struct error refusal;
        error_set(&refusal, "instance %lld did not take it, and carries on as before: %s",
                  json_count(reply, "pid"), json_text(reply, "message"));
        complain(invocation, &refusal);
        *all_took = false;
    }
    return replies;
}

static bool write_record(struct home *home, struct admin_record record, struct error *error)
{
    if (chain_allows_keyless(record.action))
        home_unlock_if_plain(home);
    else if (!home_unlock(home, error))
        return false;
    CLEANUP(string_free) char *path = home_file(home, AUDIT_FILE);
    CLEANUP(audit_log_close) struct audit_log audit;
    if (!audit_log_open(&audit, path, home, error))
        return false;
    audit_log_add_admin(&audit, record);
    return audit_log_finish(&audit, error);
}

enum status announce(struct invocation *invocation, struct admin_record record, const char *route,
                     const json_t *body, json_t **replies)
{
    bool all_took;
    struct error error;
    record.actor = invocation->actor;
    bool recorded = write_record(&invocation->home, record, &error);
    if (!recorded) {
        error_prefix(&error, "the change is made, but is not recorded");
        complain(invocation, &error);
    }
    *replies = tell_instances(invocation, route, body, &all_took);
    return recorded && all_took ? STATUS_YES : STATUS_FAILED;
}

static void print_replies(const struct invocation *invocation, json_t *replies)
{
    CLEANUP(json_decref_at)
    json_t *all = json_pack("{sosO}", "home", json_printable(invocation->home.directory),
                            "instances", replies);
    print_json(all);
}

/* Instances that had one policy have one diff. */
static void print_diffs(const json_t *replies)
{
    size_t i;
    const json_t *reply, *last = NULL;
    json_array_foreach(replies, i, reply) {
        const json_t *diff = json_object_get(reply, "diff");
        if (!diff || json_equal(diff, last))
            continue;
        if (json_array_size(replies) > 1)
            print_line("instance %lld:", json_count(reply, "pid"));
        diff_print_brief(diff);
        last = diff;
    }
}

static enum status reload(struct invocation *invocation)
{
    bool all_took;
    CLEANUP(json_decref_at)
    json_t *replies = tell_instances(invocation, ROUTE_RELOAD, NULL, &all_took);
    if (replies && wants_json)
        print_replies(invocation, replies);
    else
        print_diffs(replies);
    if (!all_took)
        return STATUS_FAILED;
    return json_array_size(replies) ? STATUS_YES : STATUS_NO;
}

static void print_each(const char *label, const json_t *list)
{
    size_t i;
    const json_t *item;
    json_array_foreach(list, i, item)
        print_line("  %-10s %s", i ? "" : label,
                   json_is_string(item) ? json_string_value(item) : "");
}

static enum status health_of(const json_t *instance)
{
    if (*json_text(instance, "error"))
        return STATUS_FAILED;
    bool well = strcmp(json_text(instance, "state"), "draining") != 0 &&
                !json_array_size(json_object_get(instance, "problems"));
    return well ? STATUS_YES : STATUS_NO;
}

static void print_upstream_proxy(const json_t *proxy)
{
    const char *manner = json_is_true(json_object_get(proxy, "resolves")) ? "by name"
                         : json_is_true(json_object_get(proxy, "forwards"))
                             ? "by address, and plain HTTP by name"
                             : "by address";
    print_line("  through    %s, %s, with %s password", json_text(proxy, "url"), manner,
               json_count(proxy, "password_version") ? "the stored" : "no");
    print_each("except", json_object_get(proxy, "except"));
}

/* An instance of an older version has none. */
static void print_confinement(const json_t *confinement)
{
    static const char *const keys[] = {"seccomp", "landlock", "memory_locked"};
    const char *answers[COUNT_OF(keys)];
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        answers[i] = json_is_true(json_object_get(confinement, keys[i])) ? "yes" : "no";
    print_line("  confined   seccomp: %s, Landlock: %s, secrets locked in memory: %s", answers[0],
               answers[1], answers[2]);
    print_each("gap", json_object_get(confinement, "gaps"));
}

static void print_instance(const json_t *instance)
{
    printf("instance %lld: ", json_count(instance, "pid"));
    if (health_of(instance) == STATUS_FAILED) {
        print_coloured(RED, "unreachable");
        print_line(": %s", json_text(instance, "message"));
        return;
    }
    const json_t *policy = json_object_get(instance, "policy");
    print_coloured(health_of(instance) == STATUS_YES ? GREEN : YELLOW,
                   json_text(instance, "state"));
    print_line(", started %.19sZ, version %s", json_text(instance, "started"),
               json_text(instance, "version"));
    print_each("problem", json_object_get(instance, "problems"));
    print_each("warning", json_object_get(instance, "warnings"));
    print_each("listening", json_object_get(instance, "listeners"));
    print_each("capturing", json_object_get(instance, "transparent"));
    print_each("dns", json_object_get(instance, "dns"));
    if (json_object_get(instance, "metrics"))
        print_line("  metrics    %s", json_text(instance, "metrics"));
    if (json_object_get(instance, "upstream_proxy"))
        print_upstream_proxy(json_object_get(instance, "upstream_proxy"));
    const json_t *run = json_object_get(instance, "run");
    if (run)
        print_line("  sandbox    %s: %s, in %s", json_text(run, "name"), json_text(run, "command"),
                   json_text(run, "directory"));
    else
        print_line("  sandboxes  %lld", json_count(instance, "sandboxes"));
    print_line("  policy     %s (rules: %lld, digest %.12s)", json_text(policy, "source"),
               json_count(policy, "rules"), json_text(policy, "digest"));
    print_each("secrets", json_object_get(instance, "secrets"));
    print_line("  audit log  %s", json_text(instance, "audit"));
    print_line("  workers    %zu, %lld replaced",
               json_array_size(json_object_get(instance, "workers")),
               json_count(instance, "worker_restarts"));
    print_confinement(json_object_get(instance, "confinement"));
    print_line("  requests   %lld, %lld refused", json_count(instance, "requests"),
               json_count(instance, "refusals"));
    print_line("  clients    %lld connected", json_count(instance, "connections"));
}

static enum status status(struct invocation *invocation)
{
    CLEANUP(json_decref_at)
    json_t *replies =
        instances_ask(&invocation->home, "GET", ROUTE_STATUS, NULL, &invocation->error);
    if (!replies)
        return STATUS_FAILED;
    if (wants_json)
        print_replies(invocation, replies);
    else
        print_line("home %s", invocation->home.directory);
    if (!json_array_size(replies)) {
        report("no instance is running; start one with `%s`",
               system_service_is_chosen() ? "systemctl start eclusa" : "eclusa serve");
        return STATUS_NO;
    }

    enum status worst = STATUS_YES;
    size_t i;
    const json_t *instance;
    json_array_foreach(replies, i, instance) {
        enum status health = health_of(instance);
        worst = LARGER(worst, health);
        if (!wants_json)
            print_instance(instance);
    }
    return worst;
}

static struct option options[] = {JSON_OPTION(&wants_json), {0}};

const struct command reload_command = {
    .name = "reload",
    .summary = "Have every running instance read its policy again",
    .description =
        "When it returns, the new policy is in force, and the tunnels and streams that it\n"
        "no longer allows are closed. A bad file leaves the old policy in force.\n"
        "Exits with 1 if nothing is running, and with 2 if an instance did not take it.",
    .example = "$EDITOR egress.yaml && eclusa reload",
    .options = options,
    .run = reload,
};

const struct command status_command = {
    .name = "status",
    .summary = "Show the running instances",
    .description = "Exits with 0 if all are well, with 1 if none is running or one has a problem,\n"
                   "and with 2 if one does not answer.",
    .example = "eclusa status --json",
    .options = options,
    .run = status,
};
