#include "policy/explain.h"

#include "common/clock.h"
#include "common/text.h"
#include "policy/method.h"
#include "policy/preset.h"

#define SHOWN_PATH_MAX 300
#define SHOWN_METHOD_MAX 32
#define SHOWN_PATTERNS_MAX 3
#define SHOWN_PLACES_MAX 8

static void add_url(const struct question *question, struct buffer *out)
{
    buffer_printf(out, "%s://", scheme_name(question->scheme));
    authority_format(out, &question->to, scheme_port(question->scheme));
    buffer_add(out, slice_first(buffer_slice(&question->path.as_sent), SHOWN_PATH_MAX));
}

static struct slice last_method(const struct question *question)
{
    return slice_first(question->methods[question->method_count - 1], SHOWN_METHOD_MAX);
}

static void add_request(const struct question *question, struct buffer *out)
{
    if (question->scheme == SCHEME_TCP) {
        buffer_add_string(out, "A connection to ");
        authority_format(out, &question->to, 0);
        return;
    }
    struct slice sent = slice_first(question->sent_method, SHOWN_METHOD_MAX);
    buffer_printf(out, "%.*s ", SLICE_ARGS(sent));
    add_url(question, out);
    if (!slice_equal_nocase(last_method(question), sent))
        buffer_printf(out, ", which counts as %.*s,", SLICE_ARGS(last_method(question)));
}

static void add_option(const char *name, struct slice value, struct buffer *out)
{
    buffer_printf(out, " --%s ", name);
    text_add_shell_word(out, value);
}

static void begin_command(const char *verb, struct whereabouts where, struct buffer *out)
{
    buffer_printf(out, "eclusa policy %s", verb);
    if (where.policy.length)
        add_option("policy", where.policy, out);
    if (where.profile.length && !slice_is(where.profile, DEFAULT_PROFILE_NAME))
        add_option("profile", where.profile, out);
    buffer_add_char(out, ' ');
}

static void begin_allowing(const struct question *question, struct whereabouts where,
                           uint16_t usual_port, struct buffer *out)
{
    SCOPED_BUFFER(host);
    authority_format(&host, &question->to, usual_port);
    begin_command("allow", where, out);
    text_add_shell_word(out, buffer_slice(&host));
}

static bool is_public(const struct question *question)
{
    struct endpoint endpoint = {question->to.host.address, question->to.port};
    return address_classify(endpoint, question->machine) == ADDRESS_PUBLIC;
}

/* The sandbox chose these words. None may open a private address, be an option or mean more. */
static bool is_safe_to_suggest(const struct question *question)
{
    struct slice method = question->methods[0];
    if ((question->to.host.literal && !is_public(question)) || question->to.host.name[0] == '-' ||
        slice_is(host_name(&question->to.host), "network"))
        return false;
    return question->scheme == SCHEME_TCP ||
           (question->method_count == 1 && method.length <= SHOWN_METHOD_MAX &&
            slice_is_made_of(method, "") && method_can_be_named(method) &&
            buffer_length(&question->path.as_sent) <= SHOWN_PATH_MAX &&
            path_is_its_own_pattern(&question->path));
}

/* A new rule beside one with a secret, addresses or an expiry would be without its guards. */
static bool is_unguarded(const struct rule *rule)
{
    return !rule->secret.count && !rule_tests_address(rule) && rule->expires == NEVER;
}

static bool lacks_plain_rule(const struct decision *decision)
{
    const struct rule *rule = decision->rule;
    if (!rule)
        return decision->reason == REASON_NOT_ALLOWED;
    return (decision->reason == REASON_METHOD_NOT_ALLOWED ||
            decision->reason == REASON_PATH_NOT_ALLOWED) &&
           is_unguarded(rule);
}

bool decision_remedy(const struct question *question, const struct decision *decision,
                     const char *preset, struct whereabouts where, struct buffer *out)
{
    /* One request is no reason for the widest preset. */
    if (preset && strcmp(preset, DEFAULT_PRESET) == 0)
        preset = NULL;
    if (preset_find(where.policy) ||
        !(preset || (lacks_plain_rule(decision) && is_safe_to_suggest(question))))
        return false;
    if (preset) {
        begin_command("include", where, out);
        buffer_add_string(out, preset);
        return true;
    }

    begin_allowing(question, where, scheme_port(SCHEME_HTTPS), out);
    if (decision->rule) {
        add_option("method", question->methods[0], out);
        add_option("path", buffer_slice(&question->path.as_sent), out);
    }
    return true;
}

bool decision_remedy_by_tunnel(const struct question *question, const struct decision *decision,
                               struct whereabouts where, struct buffer *out)
{
    if (preset_find(where.policy) || decision->reason != REASON_NOT_ALLOWED ||
        !is_safe_to_suggest(question) || (decision->rule && !is_unguarded(decision->rule)))
        return false;
    begin_allowing(question, where, 0, out);
    buffer_add_string(out, " --tunnel");
    return true;
}

void question_command(const struct question *question, const struct address *address,
                      struct whereabouts where, struct buffer *out)
{
    begin_command("check", where, out);
    if (address && !question->to.host.literal)
        buffer_printf(out, "--address %s ", address_text(*address).text);
    if (where.place.country[0])
        buffer_printf(out, "--country %s ", where.place.country);
    if (where.place.asn)
        buffer_printf(out, "--asn %u ", where.place.asn);
    if (question->scheme != SCHEME_TCP) {
        text_add_shell_word(out, last_method(question));
        buffer_add_char(out, ' ');
    }
    SCOPED_BUFFER(url);
    add_url(question, &url);
    text_add_shell_word(out, buffer_slice(&url));
}

static void add_methods(const struct policy *policy, const struct rule *rule, struct buffer *out)
{
    const struct span *methods = POLICY_TABLE(policy, TABLE_METHODS, struct span);
    for (size_t i = 0; i < rule->methods.count; i++) {
        struct slice method = policy_text(policy, methods[rule->methods.first + i]);
        buffer_printf(out, "%s%.*s", i ? ", " : "", SLICE_ARGS(method));
    }
}

static void add_paths(const struct policy *policy, const struct rule *rule, struct buffer *out)
{
    const struct rule_path *paths = POLICY_TABLE(policy, TABLE_PATHS, struct rule_path);
    for (size_t i = 0; i < SMALLER(rule->paths.count, SHOWN_PATTERNS_MAX); i++) {
        struct slice path = policy_text(policy, paths[rule->paths.first + i].as_sent);
        buffer_printf(out, "%s%.*s", i ? ", " : "", SLICE_ARGS(slice_first(path, SHOWN_PATH_MAX)));
    }
    if (rule->paths.count > SHOWN_PATTERNS_MAX)
        buffer_printf(out, " and %u more", rule->paths.count - SHOWN_PATTERNS_MAX);
}

static void add_places(const struct policy *policy, struct span span, struct buffer *out)
{
    const struct place *places = POLICY_TABLE(policy, TABLE_PLACES, struct place) + span.first;
    for (size_t i = 0; i < SMALLER(span.count, SHOWN_PLACES_MAX); i++) {
        buffer_printf(out, "%s%s", i ? ", " : "", places[i].country);
        if (places[i].asn)
            buffer_printf(out, "AS%u", places[i].asn);
    }
    if (span.count > SHOWN_PLACES_MAX)
        buffer_printf(out, " and %u more", span.count - SHOWN_PLACES_MAX);
}

/* Appends " (at 192.0.2.7, in DE, in AS64500)", with as much of the place as had a part. */
static void add_location(const struct question *question, const struct address *address,
                         fact_set facts, struct buffer *out)
{
    struct place place = facts ? question_locate(question, address) : (struct place){0};
    if (!address && !question->to.host.literal)
        facts &= place_facts(place); /* it has not been looked up */

    SCOPED_BUFFER(parts);
    if (address && !question->to.host.literal)
        buffer_printf(&parts, ", at %s", address_text(*address).text);
    if (facts & FACT_COUNTRY)
        buffer_printf(&parts, ", in %s", place.country[0] ? place.country : "no known country");
    if ((facts & FACT_ASN) && place.asn)
        buffer_printf(&parts, ", in AS%u", place.asn);
    else if (facts & FACT_ASN)
        buffer_add_string(&parts, ", in no known network");
    if (buffer_length(&parts))
        buffer_printf(out, " (%s)", buffer_string(&parts) + strlen(", "));
}

/* The cause of a refusal in which no rule had a part. */
static const char *cause_without_rule(enum reason reason)
{
    switch (reason) {
    case REASON_METADATA_ADDRESS:
        return "it is a cloud metadata service, which no rule can open";
    case REASON_PRIVATE_ADDRESS:
        return "it is the proxy's own listener, which no rule can open";
    case REASON_METHOD_NOT_ALLOWED:
        return "TRACE, TRACK and CONNECT are never forwarded";
    case REASON_AMBIGUOUS_PATH:
        return "its path has a \"..\" segment, which origins read in different ways";
    default:
        return "no rule of the egress policy allows this host and port";
    }
}

/* What follows "rule NAME". */
static void add_cause(const struct policy *policy, const struct decision *decision,
                      struct buffer *out)
{
    switch (decision->reason) {
    case REASON_NONE:
        buffer_add_string(out, decision->tunnel ? "allows a tunnel" : "allows it");
        break;
    case REASON_DENIED_BY_RULE:
        buffer_add_string(out, "denies it");
        break;
    case REASON_APPROVAL_REQUIRED:
        buffer_add_string(out, "asks for a person's approval");
        break;
    case REASON_METHOD_NOT_ALLOWED:
        buffer_add_string(out, "covers only ");
        add_methods(policy, decision->rule, out);
        break;
    case REASON_PATH_NOT_ALLOWED:
        buffer_add_string(out, "covers only ");
        add_paths(policy, decision->rule, out);
        break;
    case REASON_RULE_EXPIRED:
        buffer_add_string(out, "expired at ");
        clock_format(out, decision->rule->expires);
        break;
    case REASON_PRIVATE_ADDRESS:
        buffer_add_string(out, "does not open this private address, which takes an entry of "
                               "\"addresses\" that lies within one private block");
        break;
    case REASON_ADDRESS_NOT_ALLOWED:
        buffer_add_string(out, "lists other addresses");
        break;
    case REASON_GEO_NOT_ALLOWED:
        buffer_add_string(out, "covers only addresses in ");
        add_places(policy, decision->rule->countries, out);
        if (rule_facts(decision->rule) == EVERY_FACT)
            buffer_add_string(out, " that are also in ");
        add_places(policy, decision->rule->asns, out);
        break;
    case REASON_SECRET_AMBIGUOUS:
        buffer_printf(out, "grants a secret for only one of its methods, or one of more than %d",
                      GRANTS_MAX);
        break;
    default:
        buffer_add_string(out,
                          decision->plain_http
                              ? "grants a secret, so it allows only HTTPS"
                              : "has it inspected as HTTP; other protocols need \"tunnel: true\"");
    }
}

void decision_explain(const struct policy *policy, const struct question *question,
                      const struct address *address, const struct decision *decision,
                      struct buffer *out)
{
    static const char *const outcomes[] = {
        [VERDICT_ALLOW] = " passes: ",
        [VERDICT_ASK] = " is held back: ",
        [VERDICT_DENY] = " is refused: ",
    };
    add_request(question, out);
    add_location(question, address, decision_facts(decision), out);
    buffer_add_string(out, outcomes[decision->verdict]);
    if (decision->rule) {
        buffer_printf(out, "rule %.*s ", SLICE_ARGS(policy_text(policy, decision->rule->name)));
        add_cause(policy, decision, out);
    } else {
        buffer_add_string(out, cause_without_rule(decision->reason));
    }
    buffer_add_char(out, '.');
}

/* From the narrowest to the widest. `open` is never advice. */
static const char *const suggested[] = {
    "anthropic@1", "openai@1", "google@1", "openrouter@1",   "huggingface@1",  "stripe@1",
    "npm@1",       "github@1", "gitlab@1", "github-write@1", "gitlab-write@1", "balanced@1",
};

const char *decision_suggest_preset(const struct policy *policy, const struct question *question,
                                    const struct decision *decision)
{
    static struct policy *loaded[COUNT_OF(suggested)];
    if (decision->reason != REASON_NOT_ALLOWED && decision->reason != REASON_METHOD_NOT_ALLOWED &&
        decision->reason != REASON_PATH_NOT_ALLOWED)
        return NULL;
    if (question->scheme == SCHEME_TCP && decision->rule)
        return NULL; /* it wants a tunnel, which no preset has */

    /* The refusal may be the CONNECT's, which a deny on methods or paths had no part in. */
    struct decision outcome;
    policy_decide(policy, question, NULL, &outcome);
    if (outcome.reason == REASON_DENIED_BY_RULE)
        return NULL;

    for (size_t i = 0; i < COUNT_OF(suggested); i++) {
        struct error error;
        if (!loaded[i])
            loaded[i] = policy_load(suggested[i], &error);
        if (!loaded[i])
            continue;
        policy_decide(loaded[i], question, NULL, &outcome);
        if (outcome.verdict == VERDICT_ALLOW)
            return suggested[i];
    }
    return NULL;
}
