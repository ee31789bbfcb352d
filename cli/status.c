/* eclusa status */
#include "cli/survey.h"
#include "cli/system_service.h"

#include <stdio.h>

static bool wants_json;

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
    json_t *replies = survey_instances(&invocation->home, &invocation->error);
    if (!replies)
        return STATUS_FAILED;
    if (wants_json)
        survey_print_json(&invocation->home, replies);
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

const struct command status_command = {
    .name = "status",
    .summary = "Show the running instances",
    .description = "Exits with 0 if all are well, with 1 if none is running or one has a problem,\n"
                   "and with 2 if one does not answer.",
    .example = "eclusa status --json",
    .options = (struct option[]){JSON_OPTION(&wants_json), {0}},
    .run = status,
};
