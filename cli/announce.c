#include "cli/announce.h"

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
