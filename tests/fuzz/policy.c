/*
 * A policy, and after a separator the one file that it can include, "b.yaml". Both are in memory,
 * so no include reaches the disk. A kept policy, which includes only its own parts, is a real file.
 */
#include "common/clock.h"
#include "policy/edit.h"
#include "policy/kept.h"
#include "policy/review/diff.h"
#include "policy/test.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/scratch.h"

#define FUZZ_RUNS 3000
#define FUZZ_LENGTH_MAX 2048
#define SEPARATOR SLICE("\n--\n")
#define NOW ((int64_t)1800000000000)
#define EFFORT 200000
#define QUESTIONS_MAX 8
#define ADDED "added.test"

struct files {
    struct file_source source;
    struct slice main, included;
};

static char *identify(const struct file_source *source, const char *path)
{
    (void)source;
    return string_format("%s", path);
}

static bool read_file(const struct file_source *source, const char *path, struct buffer *out,
                      struct error *error)
{
    const struct files *files = CONTAINER_OF(source, const struct files, source);
    bool is_main = strcmp(path, "/a.yaml") == 0;
    buffer_add(out, is_main ? files->main : files->included);
    return is_main || strcmp(path, "/b.yaml") == 0 || fail(error, "there is no %s", path);
}

static struct policy *load(struct slice main, struct slice included)
{
    struct files files = {{identify, read_file}, main, included};
    struct error error = {{0}};
    struct policy *policy = policy_load_from(&files.source, "/a.yaml", &error);
    REQUIRE(policy || error.message[0]);
    return policy;
}

/* The index leads to every entry that matters, and their order does not. */
static enum verdict decide(const struct policy *policy, const struct inquiry *inquiry)
{
    SCOPED_BUFFER(text);
    SCOPED_BUFFER(all);
    struct decision decision, thorough;
    inquiry_decide(inquiry, policy, &decision, &text);
    REQUIRE((decision.verdict == VERDICT_ALLOW) == (decision.reason == REASON_NONE));
    REQUIRE(decision.verdict == VERDICT_DENY || decision.rule->kind == decision.verdict);
    if (inquiry->malformed.message[0])
        return decision.verdict;

    for (uint32_t i = 0; i < POLICY_ROWS(policy, TABLE_HOSTS, struct rule_host); i++)
        BUFFER_PUSH(&all, i);
    policy_rehearse_among(
        policy, &(struct shortlist){BUFFER_ITEMS(&all, uint32_t), BUFFER_COUNT(&all, uint32_t)},
        &inquiry->question, inquiry->has_address ? &inquiry->address : NULL, &thorough);
    REQUIRE(thorough.verdict == decision.verdict && thorough.grants.count == decision.grants.count);
    return decision.verdict;
}

static enum verdict decide_url(const struct policy *policy, struct slice url)
{
    CLEANUP(inquiry_free) struct inquiry inquiry = {.question.now = NOW};
    return inquiry_read(&inquiry, &(struct inquiry_words){.url = url}, &(struct error){{0}})
               ? decide(policy, &inquiry)
               : VERDICT_DENY;
}

/* Its own tests, and a request for each of its first hosts. */
static void ask_questions(const struct policy *policy)
{
    const struct policy_test *tests = POLICY_TABLE(policy, TABLE_TESTS, struct policy_test);
    size_t count = POLICY_ROWS(policy, TABLE_TESTS, struct policy_test);
    for (size_t i = 0; i < SMALLER(count, QUESTIONS_MAX); i++) {
        CLEANUP(inquiry_free) struct inquiry inquiry = {.question.now = NOW};
        if (test_inquire(policy, &tests[i], &inquiry, &(struct error){{0}}))
            decide(policy, &inquiry);
    }
    count = POLICY_ROWS(policy, TABLE_HOSTS, struct rule_host);
    for (size_t i = 0; i < SMALLER(count, QUESTIONS_MAX); i++) {
        SCOPED_BUFFER(url);
        buffer_add_string(&url, "https://");
        policy_format_host(policy, POLICY_TABLE(policy, TABLE_HOSTS, struct rule_host) + i, &url);
        for (char *star; (star = memchr(url.data, '*', buffer_length(&url)));)
            *star = '1';
        decide_url(policy, buffer_slice(&url));
    }
}

static size_t count_changes(const struct policy *old, const struct policy *fresh)
{
    json_auto_t *diff = diff_policies(old, fresh, NOW, EFFORT);
    return json_array_size(json_object_get(diff, "changes"));
}

static void edit_free(struct edit *edit)
{
    buffer_free(&edit->text);
}

/* An edit may be refused. One that is made adds just its rule, and can be taken back. */
static void check_edit(const struct policy *policy, struct slice main, struct slice included)
{
    CLEANUP(edit_free) struct edit edit = {.file = "/a.yaml"};
    CLEANUP(item_free) struct item item = {0};
    struct error error;
    bool changed;
    item_add_text(&item, "host", ADDED);
    item_add_text(&item, "reason", "it's \"new\": #1");
    buffer_add(&edit.text, main);
    if (!edit_remove(&edit, "deny", SLICE(ADDED), &changed, &error) || changed ||
        !edit_add(&edit, "deny", &item, &changed, &error))
        return;
    CLEANUP(policy_release_at) struct policy *edited = load(buffer_slice(&edit.text), included);
    REQUIRE(changed && edited && policy_rule_count(edited) == policy_rule_count(policy) + 1);
    REQUIRE(decide_url(edited, SLICE(ADDED)) == VERDICT_DENY);

    json_auto_t *diff = diff_policies(policy, edited, NOW, EFFORT);
    const json_t *change;
    size_t i;
    json_array_foreach(json_object_get(diff, "changes"), i, change)
        REQUIRE(strcmp(json_text(change, "kind"), "narrowed") == 0);

    if (!edit_remove(&edit, "deny", SLICE(ADDED), &changed, &error))
        return;
    CLEANUP(policy_release_at) struct policy *restored = load(buffer_slice(&edit.text), included);
    REQUIRE(changed && restored && policy_rule_count(restored) == policy_rule_count(policy));
    REQUIRE(!count_changes(policy, restored));
}

static void check_kept(struct slice text)
{
    CLEANUP(string_free) char *path = scratch_write("kept", text);
    CLEANUP(policy_release_at) struct policy *policy = policy_load(path, &(struct error){{0}});
    REQUIRE(!policy || slice_is(kept_digest(text), policy_digest(policy)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = fuzz_slice(data, size);
    if (kept_is(rest)) {
        check_kept(rest);
        return 0;
    }
    struct slice main = fuzz_take_until(&rest, SEPARATOR);
    CLEANUP(policy_release_at) struct policy *policy = load(main, rest);
    if (!policy)
        return 0;
    ask_questions(policy);
    REQUIRE(!count_changes(policy, policy));
    check_edit(policy, main, rest);
    return 0;
}
