#include "cli/answer.h"

#include "cli/policy.h"
#include "policy/explain.h"
#include "policy/hint.h"

#include <stdio.h>

bool oracle_open(struct oracle *oracle, struct invocation *invocation, struct strings geo_dbs)
{
    struct error *error = &invocation->error;
    oracle->source = home_policy_source(&invocation->home, policy_given);
    oracle->policy = load_policy(oracle->source, NULL, &oracle->profile, error);
    return oracle->policy &&
           geo_dbs_open(&oracle->dbs, geo_dbs.items, geo_dbs.count, &oracle->facts, error);
}

void oracle_close(struct oracle *oracle)
{
    string_free(&oracle->source);
    policy_release(oracle->policy);
    geo_dbs_close(&oracle->dbs);
}

static void set_number(json_t *answer, const char *key, uint32_t number)
{
    json_object_set_new(answer, key, number ? json_integer(number) : json_null());
}

/* `rule` may be NULL. */
static void set_rule(json_t *answer, const struct policy *policy, const struct rule *rule)
{
    static const struct rule no_rule;
    rule = rule ? rule : &no_rule;
    json_set_text(answer, "rule", policy_text(policy, rule->name));
    json_set_text(answer, "file", policy_text(policy, rule->file));
    set_number(answer, "line", rule->line);
    json_set_text(answer, "rule_reason", policy_text(policy, rule->reason));
    json_set_text(answer, "owner", policy_text(policy, rule->owner));
}

static void set_secrets(json_t *answer, const struct grants *grants)
{
    SCOPED_BUFFER(names);
    grants_format(&names, grants);
    json_set_text(answer, "secret", buffer_slice(&names));
}

static void set_hints(json_t *answer, const struct oracle *oracle, const struct inquiry *inquiry,
                      const struct decision *decision)
{
    SCOPED_BUFFER(hint);
    const struct rule *rule = hint_give(oracle->policy, inquiry, decision, &hint);
    json_t *nearest = rule ? json_object() : json_null();
    if (rule)
        set_rule(nearest, oracle->policy, rule);
    json_object_set_new(answer, "nearest", nearest);
    json_set_text(answer, "hint", buffer_slice(&hint));

    SCOPED_BUFFER(warning);
    fact_set lacking = hint_facts_wanted(inquiry, decision) & ~oracle->facts;
    if (lacking)
        buffer_printf(&warning, "No --geo-db file has %s, so the address counts as in none.",
                      lacking & FACT_COUNTRY ? "countries" : "networks");
    json_set_text(answer, "warning", buffer_slice(&warning));
}

json_t *oracle_ask(const struct oracle *oracle, struct inquiry *inquiry, struct decision *decision)
{
    const struct question *question = &inquiry->question;
    SCOPED_BUFFER(message);
    inquiry->atlas.dbs = &oracle->dbs;
    inquiry_decide(inquiry, oracle->policy, decision, &message);
    const char *preset = decision_suggest_preset(oracle->policy, question, decision);
    struct place place = question_locate(question, inquiry->has_address ? &inquiry->address : NULL);

    json_t *answer = allocated(json_pack("{ssss?}", "decision", verdict_name(decision->verdict),
                                         "reason", reason_info(decision->reason)->code));
    set_rule(answer, oracle->policy, decision->rule);
    set_secrets(answer, &decision->grants);
    json_object_set_new(answer, "tunnel", json_boolean(decision->tunnel));
    json_set_text(answer, "country", slice_of(place.country));
    set_number(answer, "asn", place.asn);
    json_set_text(answer, "policy", slice_of(oracle->source));
    json_set_text(answer, "preset", slice_of(preset ? preset : ""));
    json_set_text(answer, "message", buffer_slice(&message));
    set_hints(answer, oracle, inquiry, decision);
    return answer;
}

static void print_position(const char *indent, const char *label, const json_t *rule)
{
    if (json_count(rule, "line"))
        print_line("%s  %-8s %s:%lld", indent, label, json_text(rule, "file"),
                   json_count(rule, "line"));
}

void print_answer(enum verdict verdict, const json_t *answer, const char *indent)
{
    fputs(indent, stdout);
    print_verdict(verdict);
    if (verdict != VERDICT_ALLOW)
        printf(" (%s)", json_text(answer, "reason"));
    print_line(": %s", json_text(answer, "message"));

    static const char *const remarks[] = {"hint", "warning"};
    for (size_t i = 0; i < COUNT_OF(remarks); i++)
        if (*json_text(answer, remarks[i]))
            print_line("%s  %s", indent, json_text(answer, remarks[i]));

    print_position(indent, "rule at", answer);
    print_position(indent, "nearest", json_object_get(answer, "nearest"));
    static const char *const details[][2] = {
        {"rule_reason", "reason"}, {"owner", "owner"}, {"secret", "secret"}, {"policy", "policy"}};
    for (size_t i = 0; i < COUNT_OF(details); i++)
        if (*json_text(answer, details[i][0]))
            print_line("%s  %-8s %s", indent, details[i][1], json_text(answer, details[i][0]));
    if (*json_text(answer, "preset"))
        print_line("%s  The preset %s would allow it; `eclusa policy include` adds one.", indent,
                   json_text(answer, "preset"));
}
