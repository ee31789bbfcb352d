/* eclusa approval: the requests that ask rules hold, in every running instance. */
#include "cli/command.h"
#include "cli/record.h"
#include "proxy/worker/petition.h"

#include <stdio.h>

#define INDENT "              " /* past the ID */

static bool wants_json;
static const char *term;

static void add_subject(struct buffer *out, const json_t *approval)
{
    buffer_printf(out, "%s ", json_text(approval, "method"));
    record_add_target(out, approval);
}

static void print_body(const json_t *approval)
{
    if (record_carries(approval))
        print_line(INDENT "carries    %s", record_carries(approval));
    else if (json_is_true(json_object_get(approval, "body_streamed")))
        print_line(INDENT "body       streamed, of any size");
    else if (json_count(approval, "body_bytes"))
        print_line(INDENT "body       %lld bytes", json_count(approval, "body_bytes"));
    else
        print_line(INDENT "body       none");
}

static void print_approval(const json_t *approval)
{
    SCOPED_BUFFER(subject);
    add_subject(&subject, approval);
    const char *reason = json_text(approval, "reason"), *secret = json_text(approval, "secret");
    print_line("%s  %s", json_text(approval, "id"), buffer_string(&subject));
    if (*json_text(approval, "overrides"))
        print_line(INDENT "overrides  the method with %s", json_text(approval, "overrides"));
    print_line(INDENT "sandbox    %s", json_text(approval, "sandbox"));
    print_line(INDENT "rule       %s%s%s", json_text(approval, "rule"), *reason ? ": " : "",
               reason);
    print_line(INDENT "secret     %s", *secret ? secret : "none");
    print_body(approval);
    if (json_object_get(approval, "approved_by"))
        print_line(INDENT "stands     until %.19sZ, by %s (uses: %lld)",
                   json_text(approval, "expires"), json_text(approval, "approved_by"),
                   json_count(approval, "uses"));
    else
        print_line(INDENT "waits      from %.19sZ until %.19sZ", json_text(approval, "asked"),
                   json_text(approval, "expires"));
}

static void print_list(enum colour colour, const char *heading, const json_t *approvals)
{
    size_t i;
    const json_t *approval;
    json_array_foreach(approvals, i, approval) {
        if (!i)
            print_coloured(colour, heading);
        putchar('\n');
        print_approval(approval);
    }
}

/* Says so, if an instance could not tell. One that lacks the ID, or the route, has told. */
static bool has_failed(const json_t *reply)
{
    const char *code = json_text(reply, "error");
    if (!*code || strcmp(code, "not_found") == 0)
        return false;
    report("instance %lld: %s", json_count(reply, "pid"), json_text(reply, "message"));
    return true;
}

static enum status ls(struct invocation *invocation)
{
    CLEANUP(json_decref_at)
    json_t *replies =
        instances_ask(&invocation->home, "GET", ROUTE_APPROVALS, NULL, &invocation->error);
    if (!replies)
        return STATUS_FAILED;

    json_t *waiting = json_array(), *standing = json_array();
    CLEANUP(json_decref_at)
    json_t *all = allocated(json_pack("{so so}", "approvals", waiting, "standing", standing));
    bool failed = false;
    size_t i;
    const json_t *reply;
    json_array_foreach(replies, i, reply) {
        failed |= has_failed(reply);
        json_array_extend(waiting, json_object_get(reply, "approvals"));
        json_array_extend(standing, json_object_get(reply, "standing"));
    }

    if (wants_json) {
        print_json(all);
        return failed ? STATUS_FAILED : STATUS_YES;
    }
    print_list(YELLOW, "Waiting", waiting);
    if (json_array_size(waiting) && json_array_size(standing))
        putchar('\n');
    print_list(GREEN, "Standing", standing);
    if (!json_array_size(replies))
        report("no instance is running in %s", invocation->home.directory);
    else if (!json_array_size(waiting) && !failed)
        report("no request is waiting");
    return failed ? STATUS_FAILED : STATUS_YES;
}

static void print_outcome(const json_t *approval, bool allows)
{
    if (wants_json) {
        print_json(approval);
        return;
    }
    SCOPED_BUFFER(subject);
    add_subject(&subject, approval);
    bool stands = json_object_get(approval, "approved_by") != NULL;
    if (allows && stands)
        report("allowed until %.19sZ, for %s: %s", json_text(approval, "expires"),
               json_text(approval, "sandbox"), buffer_string(&subject));
    else
        report("%s, for %s: %s",
               allows   ? "allowed once"
               : stands ? "withdrawn"
                        : "denied",
               json_text(approval, "sandbox"), buffer_string(&subject));
}

static bool check_id(const char *id, struct error *error)
{
    return (strlen(id) == APPROVAL_ID_LENGTH && !id[strspn(id, "0123456789abcdef")]) ||
           fail(error,
                "\"%s\" is not an ID, which has %d hexadecimal digits; see `eclusa approval ls`",
                id, APPROVAL_ID_LENGTH);
}

/* Only one instance knows the ID, and each is asked. */
static enum status answer(struct invocation *invocation, bool allows)
{
    const char *id = invocation->operands[0];
    if (!check_id(id, &invocation->error))
        return STATUS_FAILED;
    CLEANUP(string_free)
    char *route = string_format(ROUTE_APPROVALS "/%s/%s", id, allows ? "allow" : "deny");
    CLEANUP(json_decref_at) json_t *body = allocated(json_pack("{ss*}", "for", term));
    CLEANUP(json_decref_at)
    json_t *replies = instances_ask(&invocation->home, "POST", route, body, &invocation->error);

    bool failed = !replies;
    size_t i;
    const json_t *reply;
    json_array_foreach(replies, i, reply) {
        if (!json_object_get(reply, "approval"))
            continue;
        print_outcome(json_object_get(reply, "approval"), allows);
        return STATUS_YES;
    }
    json_array_foreach(replies, i, reply)
        failed |= has_failed(reply);
    if (failed)
        return STATUS_FAILED;
    report("no request %s is waiting in %s: it has been answered, has timed out, or its client has "
           "left; see `eclusa approval ls`",
           id, invocation->home.directory);
    return STATUS_NO;
}

static enum status allow(struct invocation *invocation)
{
    return answer(invocation, true);
}

static enum status deny(struct invocation *invocation)
{
    return answer(invocation, false);
}

static bool take_term(const char *value, void *target, struct error *error)
{
    int64_t unused;
    return take_duration(value, &unused, error) && take_string(value, target, error);
}

static const struct command ls_command = {
    .name = "ls",
    .summary = "Show the requests that wait, and the approvals that stand",
    .description = "It covers every instance of the home, runs included.",
    .example = "eclusa approval ls --json",
    .options = (struct option[]){JSON_OPTION(&wants_json), {0}},
    .run = ls,
};

static const struct command allow_command = {
    .name = "allow",
    .summary = "Let a waiting request through",
    .operands = "ID",
    .operands_min = 1,
    .operands_max = 1,
    .description = "The policy still judges it, so a deny rule wins. Exits with 1 if it no longer "
                   "waits.",
    .example = "eclusa approval allow 5f1c9a7e03bd\neclusa approval allow 5f1c9a7e03bd --for 1h",
    .options = (struct option[]){{"for", "TIME", "and, for this long, others that show the same",
                                  take_term, &term},
                                 JSON_OPTION(&wants_json),
                                 {0}},
    .run = allow,
};

static const struct command deny_command = {
    .name = "deny",
    .summary = "Refuse a waiting request, or withdraw a standing approval",
    .operands = "ID",
    .operands_min = 1,
    .operands_max = 1,
    .description =
        "A withdrawal also cuts what is under way by that approval. Exits with 1 if the\n"
        "ID neither waits nor stands.",
    .example = "eclusa approval deny 5f1c9a7e03bd",
    .options = (struct option[]){JSON_OPTION(&wants_json), {0}},
    .run = deny,
};

const struct command approval_command = {
    .name = "approval",
    .summary = "Answer the requests that ask rules hold",
    .subcommands =
        (const struct command *const[]){&ls_command, &allow_command, &deny_command, NULL},
    .example = "eclusa approval ls\neclusa approval allow 5f1c9a7e03bd --for 1h",
};
