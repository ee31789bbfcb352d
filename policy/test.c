#include "policy/test.h"

enum test_key {
    KEY_ALLOW = VERDICT_ALLOW,
    KEY_ASK = VERDICT_ASK,
    KEY_DENY = VERDICT_DENY,
    KEY_PROFILE,
    KEY_ADDRESS,
    KEY_COUNTRY,
    KEY_ASN,
    KEY_AT,
    KEY_SECRET,
    KEY_REASON,
    KEY_COUNT
};

static const struct key keys[KEY_COUNT] = {
    [KEY_ALLOW] = {"allow", NULL},     [KEY_ASK] = {"ask", NULL},
    [KEY_DENY] = {"deny", NULL},       [KEY_PROFILE] = {"profile", NULL},
    [KEY_ADDRESS] = {"address", NULL}, [KEY_COUNTRY] = {"country", NULL},
    [KEY_ASN] = {"asn", NULL},         [KEY_AT] = {"at", NULL},
    [KEY_SECRET] = {"secret", NULL},   [KEY_REASON] = {"reason", NULL},
};

/* All that a policy can deny for. The other codes take a store, an origin or a client. */
static const enum reason denials[] = {
    REASON_NOT_ALLOWED,      REASON_DENIED_BY_RULE,      REASON_METHOD_NOT_ALLOWED,
    REASON_PATH_NOT_ALLOWED, REASON_RULE_EXPIRED,        REASON_PRIVATE_ADDRESS,
    REASON_METADATA_ADDRESS, REASON_ADDRESS_NOT_ALLOWED, REASON_GEO_NOT_ALLOWED,
    REASON_AMBIGUOUS_PATH,   REASON_SECRET_AMBIGUOUS,    REASON_BAD_REQUEST,
};

static struct slice text_of(const struct node *value)
{
    return value ? slice_trim(value->text) : SLICE("");
}

/* False unless it is "URL" or "METHOD URL". */
static bool split_request(struct slice request, struct inquiry_words *words)
{
    size_t gap = SMALLER(slice_find(request, ' '), slice_find(request, '\t'));
    if (gap < request.length) {
        words->method = slice_first(request, gap);
        request = slice_trim(slice_after(request, gap));
    }
    words->url = request;
    for (size_t i = 0; i < request.length; i++)
        if ((unsigned char)request.data[i] <= ' ')
            return false;
    return slice_is_made_of(words->method, "-_");
}

static bool find_verdict(const struct node *node, const struct node *const *values,
                         enum verdict *verdict, struct error *error)
{
    bool found = false;
    for (enum verdict each = VERDICT_ALLOW; each <= VERDICT_DENY; each++) {
        if (!values[each])
            continue;
        if (found)
            return fail_at(values[each], error,
                           "a test expects one decision; make this an item of its own");
        found = true;
        *verdict = each;
    }
    return found || fail_at(node, error, "this test has no \"allow\", \"ask\" or \"deny\"");
}

/* The words are read again as each is added, so that an error points to the one at fault. */
static bool check_question(const struct node *const *values, enum verdict verdict,
                           struct error *error)
{
    struct inquiry_words words = {0};
    if (!split_request(text_of(values[verdict]), &words))
        return fail_at(values[verdict], error,
                       "write one request, such as \"GET https://a.example/path\"");

    struct slice *const added[KEY_COUNT] = {
        [KEY_ADDRESS] = &words.address,
        [KEY_COUNTRY] = &words.country,
        [KEY_ASN] = &words.asn,
        [KEY_AT] = &words.at,
    };
    bool on_purpose = slice_is(text_of(values[KEY_REASON]), reason_info(REASON_BAD_REQUEST)->code);
    for (size_t key = 0; key < KEY_COUNT; key++) {
        if (!values[key] || !(added[key] || key == verdict))
            continue;
        if (added[key])
            *added[key] = text_of(values[key]);
        CLEANUP(inquiry_free) struct inquiry inquiry = {0};
        if (!inquiry_read(&inquiry, &words, error))
            return fail_here(values[key], error);
        /* With a slip in its URL, a test for "deny" would pass under any policy. */
        if (inquiry.malformed.message[0] && !on_purpose)
            return fail_at(values[key], error, "%s; if that is meant, add \"reason: bad_request\"",
                           inquiry.malformed.message);
    }
    return true;
}

static bool check_reason(struct slice code, enum verdict verdict, struct error *error)
{
    const char *asking = reason_info(REASON_APPROVAL_REQUIRED)->code;
    if (verdict == VERDICT_ALLOW)
        return fail(error, "a test's \"reason\" is a refusal's code, and \"allow\" has none; put a "
                           "remark in a comment");
    if (verdict == VERDICT_ASK)
        return slice_is(code, asking) || fail(error, "the code of \"ask\" is always %s", asking);

    SCOPED_BUFFER(codes);
    for (size_t i = 0; i < COUNT_OF(denials); i++) {
        if (slice_is(code, reason_info(denials[i])->code))
            return true;
        buffer_printf(&codes, "%s%s", i ? ", " : "", reason_info(denials[i])->code);
    }
    return fail(error, "a test's \"reason\" is the code that it expects, one of %s",
                buffer_string(&codes));
}

static bool check_values(const struct node *const *values, enum verdict verdict,
                         struct error *error)
{
    for (size_t key = 0; key < KEY_COUNT; key++) {
        if (values[key] && !node_expect_text(values[key], "one value", error))
            return false;
        if (values[key] && !text_of(values[key]).length)
            return fail_at(values[key], error, "\"%s\" is empty", keys[key].name);
    }

    const struct node *profile = values[KEY_PROFILE], *secret = values[KEY_SECRET],
                      *reason = values[KEY_REASON];
    if (profile && !identifier_check(text_of(profile), "profile", error))
        return fail_here(profile, error);
    if (secret && verdict == VERDICT_DENY)
        return fail_at(secret, error, "a denied request gets no secret; remove it");
    if (secret && !identifier_check(text_of(secret), "secret", error))
        return fail_here(secret, error);
    if (reason && !check_reason(text_of(reason), verdict, error))
        return fail_here(reason, error);
    return check_question(values, verdict, error);
}

/* `test` comes with its file, and the profile that it has unless it names one. */
static bool read_test(struct draft *draft, struct policy_test test, const struct node *node,
                      struct error *error)
{
    const struct node *values[KEY_COUNT];
    if (!node_unpack(node, keys, KEY_COUNT, values, error) ||
        !find_verdict(node, values, &test.verdict, error) ||
        !check_values(values, test.verdict, error))
        return false;

    struct span *spans[KEY_COUNT] = {
        [KEY_PROFILE] = &test.profile, [KEY_ADDRESS] = &test.address, [KEY_COUNTRY] = &test.country,
        [KEY_ASN] = &test.asn,         [KEY_AT] = &test.at,           [KEY_SECRET] = &test.secret,
        [KEY_REASON] = &test.reason,
    };
    for (size_t key = 0; key < KEY_COUNT; key++)
        if (values[key])
            *(spans[key] ? spans[key] : &test.request) =
                draft_add_text(draft, text_of(values[key]));
    test.line = node->line;
    BUFFER_PUSH(&draft->tables[TABLE_TESTS], test);
    return true;
}

bool tests_read(struct draft *draft, const struct node *list, struct span file, uint32_t profile,
                struct error *error)
{
    struct policy_test test = {.file = file};
    if (profile != EVERY_PROFILE)
        test.profile = BUFFER_ITEMS(&draft->tables[TABLE_PROFILES], struct span)[profile];
    for (size_t i = 0; list && i < node_length(list); i++) {
        if (BUFFER_COUNT(&draft->tables[TABLE_TESTS], struct policy_test) == POLICY_TESTS_MAX)
            return fail_at(list, error, "too many tests: the limit is %d", POLICY_TESTS_MAX);
        if (!read_test(draft, test, node_item(list, i), error))
            return false;
    }
    return true;
}

bool test_inquire(const struct policy *policy, const struct policy_test *test,
                  struct inquiry *inquiry, struct error *error)
{
    struct inquiry_words words = {
        .address = policy_text(policy, test->address),
        .country = policy_text(policy, test->country),
        .asn = policy_text(policy, test->asn),
        .at = policy_text(policy, test->at),
    };
    struct slice profile = policy_text(policy, test->profile);
    split_request(policy_text(policy, test->request), &words);
    if (profile.length && !policy_find_profile(policy, profile, &inquiry->question.profile))
        return fail(error, "The policy has no profile \"%.*s\".", SLICE_ARGS(profile));
    return inquiry_read(inquiry, &words, error);
}

bool test_is_met(const struct policy *policy, const struct policy_test *test,
                 const struct decision *decision)
{
    struct slice reason = policy_text(policy, test->reason),
                 secret = policy_text(policy, test->secret);
    return decision->verdict == test->verdict &&
           (!reason.length || slice_is(reason, reason_info(decision->reason)->code)) &&
           (!secret.length || grants_have(&decision->grants, secret));
}
