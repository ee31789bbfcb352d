/* The diff against the proxy's own decision, on policies that are drawn at random. */
#include "policy/review/diff.h"
#include "common/clock.h"
#include "common/pattern.h"
#include "policy/inquiry.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

#define NOW ((int64_t)1798761600 * SECOND) /* 2027-01-01 */
#define RULES_MAX 7
#define ITEMS_MAX 3
#define PICK(seed, words) (words)[draw(seed, COUNT_OF(words))]

static const char *const host_patterns[] = {
    "a.test",      "b.a.test",   "*.a.test",     "**.a.test", "**",          "*.test",
    "ab*.a.test",  "*ba.a.test", "ab*ba.a.test", "b.**",      "b.*.test",    "10.0.0.0/8",
    "10.1.0.0/16", "8.8.8.8",    "8.0.0.0/8",    "0.0.0.0/0", "[2a00::]/16", "[::]/0"};
static const char *const port_patterns[] = {"",    "",   "",       "",       ":443",
                                            ":22", ":*", ":20-80", ":81-443"};
static const char *const method_names[] = {"GET", "get", "POST", "PUT", "WEBSOCKET"};
static const char *const path_patterns[] = {
    "/",     "/**",    "/*",     "/a",     "/A",     "/a/",  "/a/**",   "/a/*",
    "/a/b",  "/*/b",   "/**/b",  "/*/*",   "/a*",    "/*b",  "/a*b/**", "/a/*/c",
    "/b/**", "/a%2Fb", "/a%2F*", "/a/b/c", "/*%2Fb", "/a;b", "/ab*/c"};
static const char *const ranges[] = {"10.0.0.0/8", "10.1.0.0/16", "8.8.8.0/24", "8.0.0.0/8",
                                     "0.0.0.0/0",  "2a00::/16",   "fd00::/8",   "64:ff9b::/96"};
static const char *const countries[] = {"DE", "FR", "AD"}, *const asns[] = {"64496", "64500"};
static const char *const grants[] = {"secret: one", "secret: one", "secret: two",
                                     "secret: one, optional: true",
                                     "secret: two, own_credential: keep"};
static const char *const dates[] = {"2026-06-01", "2027-02-01", "2027-03-01"};

enum list {
    HOSTS,
    METHODS,
    PATHS,
    ADDRESSES,
    COUNTRIES,
    ASNS,
    LIST_COUNT
};

struct drawn_rule {
    const char *kind, *grant, *expires;
    bool in_profile;
    char lists[LIST_COUNT][ITEMS_MAX][32];
    size_t counts[LIST_COUNT];
};

struct drawn_policy {
    struct drawn_rule rules[ITEMS_MAX * RULES_MAX];
    size_t count;
};

static void add_rule(struct buffer *out, const struct drawn_rule *rule)
{
    static const char *const keys[] = {"hosts",     "methods",   "paths",
                                       "addresses", "countries", "asns"};
    for (enum list list = 0; list < LIST_COUNT; list++) {
        for (size_t i = 0; i < rule->counts[list]; i++) {
            if (!i)
                buffer_printf(out, "%s%s: [", list ? ", " : "{", keys[list]);
            buffer_printf(out, "'%s'%s", rule->lists[list][i],
                          i + 1 < rule->counts[list] ? ", " : "]");
        }
    }
    if (rule->grant)
        buffer_printf(out, ", %s", rule->grant);
    if (rule->expires)
        buffer_printf(out, ", expires: %s", rule->expires);
    buffer_add_char(out, '}');
}

static void add_sections(struct buffer *out, const struct drawn_policy *policy, bool of_profile)
{
    static const char *const kinds[] = {"allow", "ask", "deny"};
    const char *indent = of_profile ? "    " : "";
    for (EACH(kind, kinds)) {
        buffer_printf(out, "%s%s:\n", indent, *kind);
        for (const struct drawn_rule *rule = policy->rules; rule < policy->rules + policy->count;
             rule++) {
            if (rule->in_profile != of_profile || strcmp(rule->kind, *kind) != 0)
                continue;
            buffer_printf(out, "%s  - ", indent);
            add_rule(out, rule);
            buffer_add_char(out, '\n');
        }
    }
}

/* NULL if a rule contradicts itself. The text is appended to `text`. */
static struct policy *load(const struct drawn_policy *policy, struct buffer *text)
{
    size_t start = buffer_length(text);
    add_sections(text, policy, false);
    buffer_add_string(text, "profiles:\n  other:\n");
    add_sections(text, policy, true);
    return policy_load_text("drawn.yaml", slice_after(buffer_slice(text), start),
                            &(struct error){{0}});
}

static void draw_list(uint64_t *seed, struct drawn_rule *rule, enum list list, size_t one_in)
{
    rule->counts[list] = draw(seed, one_in) ? 0 : 1 + draw(seed, ITEMS_MAX);
    for (size_t i = 0; i < rule->counts[list]; i++) {
        /* The first few hosts come more often, so that rules meet. */
        const char *word =
            list == HOSTS ? host_patterns[draw(seed, draw(seed, 2) ? 3 : COUNT_OF(host_patterns))]
            : list == METHODS   ? PICK(seed, method_names)
            : list == PATHS     ? PICK(seed, path_patterns)
            : list == ADDRESSES ? PICK(seed, ranges)
            : list == COUNTRIES ? PICK(seed, countries)
                                : PICK(seed, asns);
        snprintf(rule->lists[list][i], sizeof rule->lists[list][i], "%s%s", word,
                 list == HOSTS ? PICK(seed, port_patterns) : "");
    }
}

static const size_t odds[LIST_COUNT] = {1, 2, 2, 6, 8, 12};

static void draw_rule(uint64_t *seed, struct drawn_rule *rule)
{
    static const char *const kinds[] = {"allow", "allow", "allow", "allow", "ask", "deny", "deny"};
    *rule = (struct drawn_rule){.kind = PICK(seed, kinds), .in_profile = !draw(seed, 6)};
    for (enum list list = 0; list < LIST_COUNT; list++)
        draw_list(seed, rule, list, odds[list]);
    rule->expires = draw(seed, 6) ? NULL : PICK(seed, dates);
    if (strcmp(rule->kind, "deny") == 0 || draw(seed, 2))
        return;
    rule->grant = draw(seed, 4) ? PICK(seed, grants) : "tunnel: true";
    if (rule->grant[0] == 't')
        rule->counts[METHODS] = rule->counts[PATHS] = 0;
}

static void draw_policy(uint64_t *seed, struct drawn_policy *policy)
{
    policy->count = 1 + draw(seed, RULES_MAX - 1);
    for (size_t i = 0; i < policy->count; i++)
        draw_rule(seed, &policy->rules[i]);
}

static void mutate(uint64_t *seed, struct drawn_policy *policy)
{
    struct drawn_rule *rule = &policy->rules[draw(seed, policy->count)];
    enum list list = (enum list)draw(seed, draw(seed, 2) ? PATHS + 1 : LIST_COUNT);
    switch (draw(seed, 8)) {
    case 0:
        draw_policy(seed, policy);
        break;
    case 1:
        draw_rule(seed, &policy->rules[policy->count++]);
        break;
    case 2:
        *rule = policy->rules[--policy->count];
        break;
    case 3:
        rule->expires = draw(seed, 2) ? NULL : PICK(seed, dates);
        break;
    case 4:
        rule->grant = draw(seed, 3) ? PICK(seed, grants) : NULL;
        break;
    default:
        draw_list(seed, rule, list, SMALLER(odds[list], 2));
    }
}

struct trial {
    struct policy *policies[2]; /* the old and the new */
    struct buffer text;
    json_t *diff;
};

static void trial_free(struct trial *trial)
{
    policy_release(trial->policies[0]);
    policy_release(trial->policies[1]);
    buffer_free(&trial->text);
    json_decref(trial->diff);
}

static bool begin(struct trial *trial, const struct drawn_policy *old,
                  const struct drawn_policy *fresh)
{
    trial->policies[0] = load(old, &trial->text);
    buffer_add_string(&trial->text, "---\n");
    trial->policies[1] = load(fresh, &trial->text);
    if (!trial->policies[0] || !trial->policies[1])
        return false;
    trial->diff = diff_policies(trial->policies[0], trial->policies[1], NOW, EFFORT_FULL);
    return true;
}

static void demand(struct trial *trial, bool holds, const char *what, const json_t *about)
{
    if (holds)
        return;
    CLEANUP(string_free)
    char *subject = json_dumps(about, 0), *diff = json_dumps(trial->diff, JSON_INDENT(1));
    fprintf(stderr, "%s\n%s\n%s\n", buffer_string(&trial->text), diff, subject);
    fail_msg("%s", what);
}

/* Asks both whole policies, as `policy check` would. */
static void ask(const struct trial *trial, const json_t *request, const char *profile,
                struct decision decisions[2], struct host *host)
{
    struct error error;
    CLEANUP(string_free) char *asn = string_format("%lld", json_count(request, "asn"));
    CLEANUP(inquiry_free)
    struct inquiry inquiry = {
        .question = {.now = NOW, .approved = json_is_true(json_object_get(request, "approved"))}};
    struct inquiry_words words = {
        .method = slice_of(json_text(request, "method")),
        .url = slice_of(json_text(request, "url")),
        .address = slice_of(json_text(request, "address")),
        .country = slice_of(json_text(request, "country")),
        .asn = slice_of(json_count(request, "asn") ? asn : ""),
        .at = slice_of(json_text(request, "at")),
    };
    assert_true(inquiry_read(&inquiry, &words, &error));
    for (size_t side = 0; side < 2; side++) {
        assert_true(policy_find_profile(trial->policies[side], slice_of(profile),
                                        &inquiry.question.profile));
        inquiry_decide(&inquiry, trial->policies[side], &decisions[side], NULL);
    }
    *host = inquiry.question.to.host;
}

/* The name of a secret that only `wide` sends, or "" if it only lets the request further, or NULL.
 */
static const char *gain_of(const struct decision *wide, const struct decision *narrow)
{
    static const char *const secrets[] = {"one", "two"};
    for (EACH(secret, secrets))
        if (grants_have(&wide->grants, slice_of(*secret)) &&
            !grants_have(&narrow->grants, slice_of(*secret)))
            return *secret;
    return wide->verdict < narrow->verdict ? "" : NULL;
}

static size_t check_examples(struct trial *trial)
{
    size_t i, k, checked = 0;
    const json_t *change, *profile;
    json_array_foreach(json_object_get(trial->diff, "changes"), i, change) {
        const json_t *example = json_object_get(change, "example");
        bool widens = strcmp(json_text(change, "kind"), "widened") == 0;
        json_array_foreach(example ? json_object_get(change, "profiles") : NULL, k, profile) {
            struct decision decisions[2];
            ask(trial, example, json_string_value(profile), decisions, &(struct host){{0}});
            demand(trial, gain_of(&decisions[widens], &decisions[!widens]),
                   "an example does not differ", change);
            checked++;
        }
    }
    return checked;
}

static void draw_path(uint64_t *seed, struct buffer *url)
{
    static const char *const pieces[] = {"a",  "a", "b", "b", "c",   "A",
                                         "ab", "x", "",  ".", "%61", "%2561"};
    static const char *const joints[] = {"/",   "/", "/",    "/",   "/",   "%2F",
                                         "%2F", ";", ";%2F", "%5C", "%3B", ""};
    for (size_t i = 0, count = 1 + draw(seed, 4); i < count; i++) {
        buffer_add_string(url, i ? PICK(seed, joints) : "/");
        buffer_add_string(url, PICK(seed, pieces));
    }
}

static json_t *draw_request(uint64_t *seed)
{
    static const char *const hosts[] = {
        "a.test",      "b.a.test",   "c.a.test",          "a.test",     "b.a.test", "aba.a.test",
        "abba.a.test", "abc.a.test", "cba.a.test",        "b.c.a.test", "b.test",   "b.c.test",
        "b.org",       "other",      "10.1.2.3",          "10.2.0.1",   "8.8.8.8",  "8.1.1.1",
        "9.9.9.9",     "[2a00::1]",  "[64:ff9b::808:808]"};
    static const char *const addresses[] = {
        "",        "9.9.9.9",  "9.9.9.9",          "8.8.8.8",          "8.8.8.9",
        "8.1.1.1", "10.1.2.3", "10.2.0.1",         "192.168.0.1",      "2a00::1",
        "2600::1", "fd00::1",  "64:ff9b::808:808", "64:ff9b::a01:203", "2a00::5efe:808:808"};
    static const char *const schemes[] = {"https", "https", "https", "http", "tcp"};
    static const char *const methods[] = {"GET", "HEAD", "POST", "PUT", "DELETE", "WEBSOCKET"};
    static const char *const places[] = {"", "DE", "FR", "AD", "US"};
    static const char *const times[] = {"", "", "2027-02-15", "2027-06-01"};
    static const int ports[] = {443, 443, 443, 80, 22, 50, 81, 8443},
                     networks[] = {0, 64496, 64500, 7};
    const char *scheme = PICK(seed, schemes), *address = PICK(seed, addresses),
               *host = PICK(seed, hosts);
    SCOPED_BUFFER(url);
    buffer_printf(&url, "%s://%s:%d", scheme, host, PICK(seed, ports));
    if (scheme[0] == 'h')
        draw_path(seed, &url);
    json_t *request =
        json_pack("{ss ss sb}", "url", buffer_string(&url), "address", address, "approved", true);
    json_object_set_new(request, "method", json_string(PICK(seed, methods)));
    json_object_set_new(request, "country", json_string(*address ? PICK(seed, places) : ""));
    json_object_set_new(request, "asn", json_integer(*address ? PICK(seed, networks) : 0));
    json_object_set_new(request, "at", json_string(PICK(seed, times)));
    return request;
}

static bool names_host(const json_t *change, const struct host *host)
{
    size_t i;
    const json_t *listed;
    json_array_foreach(json_object_get(change, "hosts"), i, listed) {
        struct slice pattern = slice_of(json_string_value(listed));
        bool is_range = ascii_is_digit(pattern.data[0]) || slice_has(pattern, '/');
        if (host->literal ? is_range
                          : !is_range && host_pattern_matches(
                                             slice_first(pattern, slice_find(pattern, ':')), host))
            return true;
    }
    return false;
}

/* Times are compared as text. A list that is not there holds everything. */
static bool bounds_facts(const json_t *change, const json_t *request)
{
    const char *country = json_text(request, "country"), *until = json_text(change, "until");
    const json_t *countries_listed = json_object_get(change, "countries");
    CLEANUP(string_free)
    char *at = string_format("%sT00:00:00.000Z",
                             *json_text(request, "at") ? json_text(request, "at") : "2027-01-01");
    bool is_named = strcmp(country, "DE") == 0 || strcmp(country, "FR") == 0;
    return strcmp(json_text(change, "from"), at) <= 0 && (!*until || strcmp(at, until) < 0) &&
           (!countries_listed || !is_named || json_list_has(countries_listed, country));
}

static bool is_reported(const struct trial *trial, const json_t *request, const char *profile,
                        const struct host *host, bool widens, const char *secret)
{
    size_t i;
    const json_t *change;
    json_array_foreach(json_object_get(trial->diff, "changes"), i, change) {
        const json_t *methods = json_object_get(change, "methods");
        if (strcmp(json_text(change, "kind"), widens ? "widened" : "narrowed") == 0 &&
            json_list_has(json_object_get(change, "profiles"), profile) &&
            names_host(change, host) && bounds_facts(change, request) &&
            (json_list_has(methods, "*") || json_list_has(methods, json_text(request, "method"))) &&
            strstr(json_text(change, "secret"), secret) &&
            (!*secret || !widens || json_list_has(json_object_get(change, "risks"), "secret")))
            return true;
    }
    return false;
}

static size_t check_samples(uint64_t *seed, struct trial *trial)
{
    size_t differing = 0;
    for (size_t i = 0; i < 400; i++) {
        CLEANUP(json_decref_at) json_t *request = draw_request(seed);
        const char *profile = draw(seed, 2) ? "default" : "other";
        struct decision decisions[2];
        struct host host;
        ask(trial, request, profile, decisions, &host);
        for (size_t wide = 0; wide < 2; wide++) {
            const char *gain = gain_of(&decisions[wide], &decisions[!wide]);
            differing += gain != NULL;
            demand(trial, !gain || is_reported(trial, request, profile, &host, wide, gain),
                   "a request differs, and no change covers it", request);
        }
    }
    return differing;
}

/* More can be asked for, to search further than the suite has time to. */
static size_t count_pairs(void)
{
    const char *given = getenv("DIFF_PAIRS");
    return given ? strtoul(given, NULL, 10) : 300;
}

TEST(every_example_differs_and_every_difference_is_reported)
{
    size_t examples = 0, differing = 0;
    for (uint64_t seed = 4, pairs = 0; pairs < count_pairs();) {
        CLEANUP(trial_free) struct trial trial = {0};
        struct drawn_policy old, fresh;
        draw_policy(&seed, &old);
        fresh = old;
        mutate(&seed, &fresh);
        if (!begin(&trial, &old, &fresh))
            continue;
        pairs++;
        demand(&trial, json_is_true(json_object_get(trial.diff, "complete")), "it is not settled",
               trial.diff);
        examples += check_examples(&trial);
        differing += check_samples(&seed, &trial);
    }
    print_message("%zu examples, %zu differing samples\n", examples, differing);
    assert_true(examples > count_pairs() && differing > count_pairs());
}

/* Splits each rule by one of its lists, and shuffles the result. */
static void rewrite(uint64_t *seed, const struct drawn_policy *old, struct drawn_policy *fresh)
{
    fresh->count = 0;
    for (const struct drawn_rule *rule = old->rules; rule < old->rules + old->count; rule++) {
        enum list list = (enum list)draw(seed, draw(seed, 4) ? PATHS + 1 : LIST_COUNT);
        for (size_t i = 0; i < LARGER(rule->counts[list], 1); i++) {
            struct drawn_rule *piece = &fresh->rules[draw(seed, ++fresh->count)];
            fresh->rules[fresh->count - 1] = *piece;
            *piece = *rule;
            memcpy(piece->lists[list][0], rule->lists[list][i], sizeof piece->lists[list][0]);
            piece->counts[list] = SMALLER(rule->counts[list], 1);
        }
    }
}

TEST(splitting_merging_and_reordering_rules_is_no_change)
{
    for (uint64_t seed = 5, pairs = 0; pairs < count_pairs();) {
        CLEANUP(trial_free) struct trial trial = {0};
        struct drawn_policy old, fresh = {0};
        draw_policy(&seed, &old);
        rewrite(&seed, &old, &fresh);
        if (!begin(&trial, &old, &fresh))
            continue;
        pairs++;
        demand(&trial,
               json_is_true(json_object_get(trial.diff, "complete")) &&
                   !json_array_size(json_object_get(trial.diff, "changes")),
               "it changed", trial.diff);
    }
}

TEST(a_diff_that_runs_out_of_effort_says_so)
{
    struct error error;
    CLEANUP(policy_release_at) struct policy *old = policy_load("github@1", &error);
    CLEANUP(policy_release_at) struct policy *fresh = policy_load("github-write@1", &error);
    CLEANUP(json_decref_at) json_t *whole = diff_policies(old, fresh, NOW, EFFORT_FULL);
    size_t cut_short = 0;
    for (int64_t effort = 0; effort < EFFORT_BRIEF; effort = 3 * effort / 2 + 100) {
        CLEANUP(json_decref_at) json_t *diff = diff_policies(old, fresh, NOW, effort);
        bool complete = json_is_true(json_object_get(diff, "complete"));
        assert_true(!complete || json_equal(diff, whole));
        cut_short += !complete;
        if (complete)
            break;
    }
    assert_true(cut_short > 10);
}

int run_diff_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_example_differs_and_every_difference_is_reported),
        cmocka_unit_test(splitting_merging_and_reordering_rules_is_no_change),
        cmocka_unit_test(a_diff_that_runs_out_of_effort_says_so),
    };
    return cmocka_run_group_tests_name("diff", tests, NULL, NULL);
}
