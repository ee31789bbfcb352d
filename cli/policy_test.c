/* eclusa policy test */
#include "cli/answer.h"
#include "cli/policy.h"
#include "policy/test.h"

#include <stdio.h>

static struct strings geo_dbs;
static bool wants_json;

static json_t *describe_span(const struct policy *policy, struct span span)
{
    return json_text_or_null(policy_text(policy, span));
}

static json_t *describe_test(const struct policy *policy, const struct policy_test *test)
{
    // clang-format off
    return allocated(json_pack("{so sI so so s{ss so so}}",
                               "file", describe_span(policy, test->file),
                               "line", (json_int_t)test->line,
                               "request", describe_span(policy, test->request),
                               "profile", describe_span(policy, test->profile),
                               "expected",
                                   "decision", verdict_name(test->verdict),
                                   "reason", describe_span(policy, test->reason),
                                   "secret", describe_span(policy, test->secret)));
    // clang-format on
}

static void print_expectation(const json_t *result)
{
    const json_t *expected = json_object_get(result, "expected");
    SCOPED_BUFFER(text);
    buffer_add_string(&text, json_text(expected, "decision"));
    if (*json_text(expected, "reason"))
        buffer_printf(&text, " (%s)", json_text(expected, "reason"));
    if (*json_text(expected, "secret"))
        buffer_printf(&text, " with the secret %s", json_text(expected, "secret"));
    buffer_printf(&text, " for %s", json_text(result, "request"));
    if (*json_text(result, "profile"))
        buffer_printf(&text, " in the profile %s", json_text(result, "profile"));
    print_line("%s:%lld: expected %s", json_text(result, "file"), json_count(result, "line"),
               buffer_string(&text));
}

static void print_failure(const json_t *result, enum verdict verdict)
{
    const json_t *answer = json_object_get(result, "answer");
    print_expectation(result);
    if (json_is_null(answer))
        print_line("  %s", json_text(result, "error"));
    else
        print_answer(verdict, answer, "  ");
    if (verdict != VERDICT_DENY && !*json_text(answer, "secret") &&
        *json_text(json_object_get(result, "expected"), "secret"))
        print_line("    It gets no secret.");
    putchar('\n');
}

/* Returns whether it passed, having appended the result to `results` or printed a failure. */
static bool run_test(const struct oracle *oracle, const struct policy_test *test, int64_t now,
                     json_t *results)
{
    CLEANUP(inquiry_free) struct inquiry inquiry = {.question.now = now};
    struct decision decision = {.verdict = VERDICT_DENY};
    struct error error;
    bool asked = test_inquire(oracle->policy, test, &inquiry, &error);
    json_t *answer = asked ? oracle_ask(oracle, &inquiry, &decision) : json_null();
    bool passed = asked && test_is_met(oracle->policy, test, &decision);

    CLEANUP(json_decref_at) json_t *result = describe_test(oracle->policy, test);
    json_object_set_new(result, "passed", json_boolean(passed));
    json_object_set_new(result, "answer", answer);
    json_object_set_new(result, "error", asked ? json_null() : json_printable(error.message));
    json_object_del(answer, "policy"); /* the same for all */
    if (wants_json)
        json_array_append(results, result);
    else if (!passed)
        print_failure(result, decision.verdict);

    if (passed && *json_text(answer, "warning"))
        report("warning: %s:%u: %s", json_text(result, "file"), test->line,
               json_text(answer, "warning"));
    return passed;
}

static enum status run_tests(struct invocation *invocation)
{
    CLEANUP(oracle_close) struct oracle oracle = {0};
    if (!oracle_open(&oracle, invocation, geo_dbs))
        return STATUS_FAILED;

    const struct policy_test *tests = POLICY_TABLE(oracle.policy, TABLE_TESTS, struct policy_test);
    size_t count = POLICY_ROWS(oracle.policy, TABLE_TESTS, struct policy_test), passed = 0;
    CLEANUP(json_decref_at) json_t *results = allocated(json_array());
    int64_t now = clock_wall();
    for (size_t i = 0; i < count; i++)
        passed += run_test(&oracle, &tests[i], now, results);

    if (wants_json) {
        CLEANUP(json_decref_at)
        json_t *all =
            json_pack("{so sI sI sO}", "policy", json_printable(oracle.source), "passed",
                      (json_int_t)passed, "failed", (json_int_t)(count - passed), "tests", results);
        print_json(all);
    } else if (count) {
        print_line("%s: %zu passed, %zu failed", oracle.source, passed, count - passed);
    }
    if (!count)
        report("%s has no tests; add some, as in \"tests: [{deny: GET https://a.example/}]\"",
               oracle.source);
    return count && passed == count ? STATUS_YES : STATUS_NO;
}

const struct command policy_test_command = {
    .name = "test",
    .summary = "Run the tests in a policy and its includes",
    .description =
        "Each item of \"tests\" is a request under \"allow\", \"ask\" or \"deny\", and is put to\n"
        "the proxy's own decision. Exits with 0 if all pass, and with 1 if one fails or\n"
        "there are none.",
    .example = "eclusa policy test --policy egress.yaml",
    .options =
        (struct option[]){
            POLICY_OPTION("the file (default: what `serve` would use)"),
            GEO_DB_OPTION(&geo_dbs),
            JSON_OPTION(&wants_json),
            {0},
        },
    .as_root = POLICY_AS_ROOT,
    .run = run_tests,
};
