/* eclusa policy check */
#include "cli/policy.h"
#include "policy/explain.h"
#include "policy/inquiry.h"

#include <stdio.h>

static const char *address_given = "", *country_given = "", *asn_given = "", *time_given = "";
static bool wants_json;

/* One question, and the answer to it. */
struct check {
    char *source;
    struct policy *policy;
    struct inquiry inquiry;
    struct decision decision;
    struct buffer message;
    const char *preset;
};

static void check_free(struct check *check)
{
    string_free(&check->source);
    policy_release(check->policy);
    inquiry_free(&check->inquiry);
    buffer_free(&check->message);
}

static bool read_question(struct check *check, struct invocation *invocation)
{
    bool has_method = invocation->operand_count == 2;
    struct inquiry_words words = {
        .method = slice_of(has_method ? invocation->operands[0] : "GET"),
        .url = slice_of(invocation->operands[has_method]),
        .address = slice_of(address_given),
        .country = slice_of(country_given),
        .asn = slice_of(asn_given),
        .at = slice_of(time_given),
        .dashes = "--",
    };
    struct question *question = &check->inquiry.question;
    question->now = clock_wall();
    if (!inquiry_read(&check->inquiry, &words, &invocation->error))
        return false;
    check->source = home_policy_source(&invocation->home, policy_given);
    check->policy = load_policy(check->source, NULL, &question->profile, &invocation->error);
    return check->policy != NULL;
}

static void set_text(json_t *answer, const char *key, struct slice text)
{
    json_object_set_new(answer, key, text.length ? json_slice(text) : json_null());
}

static json_t *describe(const struct check *check)
{
    static const struct rule no_rule;
    const struct decision *decision = &check->decision;
    const struct rule *rule = decision->rule ? decision->rule : &no_rule;
    SCOPED_BUFFER(secrets);
    for (size_t i = 0; i < decision->grants.count; i++)
        buffer_printf(&secrets, "%s%.*s", i ? "," : "",
                      SLICE_ARGS(decision->grants.items[i].secret));

    json_t *answer = allocated(json_pack("{ssss?}", "decision", verdict_name(decision->verdict),
                                         "reason", reason_info(decision->reason)->code));
    set_text(answer, "rule", policy_text(check->policy, rule->name));
    set_text(answer, "secret", buffer_slice(&secrets));
    json_object_set_new(answer, "tunnel", json_boolean(decision->tunnel));
    set_text(answer, "file", policy_text(check->policy, rule->file));
    json_object_set_new(answer, "line", rule->line ? json_integer(rule->line) : json_null());
    set_text(answer, "rule_reason", policy_text(check->policy, rule->reason));
    set_text(answer, "owner", policy_text(check->policy, rule->owner));
    set_text(answer, "policy", slice_of(check->source));
    set_text(answer, "preset", slice_of(check->preset ? check->preset : ""));
    set_text(answer, "message", buffer_slice(&check->message));
    return answer;
}

static void print_answer(enum verdict verdict, const json_t *answer)
{
    print_verdict(verdict);
    if (verdict != VERDICT_ALLOW)
        printf(" (%s)", json_text(answer, "reason"));
    print_line(": %s", json_text(answer, "message"));

    if (json_count(answer, "line"))
        print_line("  rule at  %s:%lld", json_text(answer, "file"), json_count(answer, "line"));
    static const char *const details[][2] = {
        {"rule_reason", "reason"}, {"owner", "owner"}, {"secret", "secret"}, {"policy", "policy"}};
    for (size_t i = 0; i < COUNT_OF(details); i++)
        if (*json_text(answer, details[i][0]))
            print_line("  %-8s %s", details[i][1], json_text(answer, details[i][0]));
    if (*json_text(answer, "preset"))
        print_line("  The preset %s would allow it; `eclusa policy include` adds one.",
                   json_text(answer, "preset"));
}

static enum status run_check(struct invocation *invocation)
{
    CLEANUP(check_free) struct check check = {0};
    if (invocation->operand_count > 1)
        skip_network_word(invocation);
    if (!read_question(&check, invocation))
        return STATUS_FAILED;

    inquiry_decide(&check.inquiry, check.policy, &check.decision, &check.message);
    check.preset = decision_suggest_preset(check.policy, &check.inquiry.question, &check.decision);
    CLEANUP(json_decref_at) json_t *answer = describe(&check);
    if (wants_json)
        print_json(answer);
    else
        print_answer(check.decision.verdict, answer);
    return check.decision.verdict == VERDICT_ALLOW ? STATUS_YES : STATUS_NO;
}

const struct command policy_check_command = {
    .name = "check",
    .summary = "Say what the proxy would do with a request",
    .operands = "[METHOD] URL",
    .operands_min = 1,
    .operands_max = 2,
    .description = "It calls the proxy's own decision, looks nothing up and opens no store. For a\n"
                   "tunnel, the URL is tcp://HOST:PORT. Exits with 0 if the request is allowed,\n"
                   "and with 1 if it is denied or needs approval.",
    .example = "eclusa policy check --policy egress.yaml DELETE https://api.acme.example/v1/things",
    .options =
        (struct option[]){
            POLICY_OPTION("a file or a preset (default: what `serve` would use)"),
            PROFILE_OPTION("the sandbox's profile, if not the default one"),
            {"address", "IP", "suppose that the name resolves to this", take_string,
             &address_given},
            {"country", "CODE", "suppose that the address is in this country", take_string,
             &country_given},
            {"asn", "NUMBER", "suppose that the address is in this network", take_string,
             &asn_given},
            {"at", "TIME", "suppose that it is this date or time, in UTC", take_string,
             &time_given},
            JSON_OPTION(&wants_json),
            {0},
        },
    .run = run_check,
};
