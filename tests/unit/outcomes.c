#include "tests/unit/outcomes.h"

#include "common/clock.h"

#define SHUFFLES 12
#define RULES_MAX 16

struct policy *a_policy(const char *text)
{
    struct error error = {""};
    struct policy *policy = policy_load_text("test.yaml", slice_of(text), &error);
    expect(error.message, policy != NULL);
    return policy;
}

static void describe(const struct decision *decision, struct buffer *out)
{
    const struct grants *grants = &decision->grants;
    buffer_add_string(
        out, decision->verdict == VERDICT_ALLOW ? "allow" : reason_info(decision->reason)->code);
    if (decision->awaits_answer)
        buffer_add_string(out, " so far");
    if (decision->tunnel)
        buffer_add_string(out, " tunnel");
    for (const struct grant *grant = grants->items; grant < grants->items + grants->count; grant++)
        buffer_printf(out, " %.*s%s", SLICE_ARGS(grant->secret), grant->optional ? "?" : "");
    if (grants->count && grants->own_credential != OWN_CREDENTIAL_REPLACE)
        buffer_add_string(out, grants->own_credential == OWN_CREDENTIAL_KEEP ? " keep" : " deny");
}

void expect_outcome(const struct policy *policy, const struct row *row)
{
    struct endpoint listener = {an_address("127.0.0.1"), 3128};
    CLEANUP(machine_free) struct machine machine = {0};
    BUFFER_PUSH(&machine.listeners, listener);

    CLEANUP(head_free_at) struct head *head = a_request(row->request);
    CLEANUP(question_free)
    struct question question = {.machine = &machine, .scheme = head->url.scheme};
    struct atlas atlas = {.supposed = row->place};
    question.atlas = &atlas;
    struct error error;
    bool whole_day;
    assert_true(!row->time || clock_parse(slice_of(row->time), &question.now, &whole_day, &error));
    assert_true(!row->profile ||
                policy_find_profile(policy, slice_of(row->profile), &question.profile));
    assert_true(authority_parse(head->url.authority, &question.to, &error));
    if (!question.to.port)
        question.to.port = scheme_port(question.scheme);

    struct address address = an_address(row->address ? row->address : "::");
    struct decision decision = {.verdict = VERDICT_DENY, .reason = REASON_BAD_REQUEST};
    if (question.scheme == SCHEME_TCP || question_set_request(&question, head, &error))
        policy_decide(policy, &question, row->address ? &address : NULL, &decision);

    SCOPED_BUFFER(outcome);
    CLEANUP(string_free)
    char *label = string_format("%s at %s", row->request, address_text(address).text);
    describe(&decision, &outcome);
    expect_text(label, buffer_slice(&outcome), row->outcome);
}

static struct policy *compile_shuffled(const struct written_rule *rules, size_t count,
                                       uint64_t *seed)
{
    size_t order[RULES_MAX] = {0};
    assert_in_range(count, 1, RULES_MAX);
    for (size_t i = 0; i < count; i++) {
        size_t other = draw(seed, i + 1);
        order[i] = order[other];
        order[other] = i;
    }

    static const char *const kinds[] = {"allow", "ask", "deny"};
    SCOPED_BUFFER(text);
    for (size_t first = draw(seed, 3), k = first; k < first + 3; k++) {
        buffer_printf(&text, "%s:\n", kinds[k % 3]);
        for (size_t i = 0; i < count; i++)
            if (strcmp(rules[order[i]].kind, kinds[k % 3]) == 0)
                buffer_printf(&text, "  - %s\n", rules[order[i]].text);
    }
    return a_policy(buffer_string(&text));
}

void expect_in_any_order(const struct written_rule *rules, size_t rule_count,
                         const struct row *rows, size_t row_count)
{
    uint64_t seed = 3;
    for (int round = 0; round < SHUFFLES; round++) {
        CLEANUP(policy_release_at)
        struct policy *policy = compile_shuffled(rules, rule_count, &seed);
        for (size_t i = 0; i < row_count; i++)
            expect_outcome(policy, &rows[i]);
    }
}
