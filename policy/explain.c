#include "policy/explain.h"

#include "common/clock.h"

#define SHOWN_PATTERNS_MAX 3
#define SHOWN_PLACES_MAX 8

void question_add_url(const struct question *question, struct slice path, struct buffer *out)
{
    buffer_printf(out, "%s://", scheme_name(question->scheme));
    authority_format(out, &question->to, scheme_port(question->scheme));
    buffer_add(out, path);
}

static void add_request(const struct question *question, struct buffer *out)
{
    if (question->scheme == SCHEME_TCP) {
        buffer_add_string(out, "A connection to ");
        authority_format(out, &question->to, 0);
        return;
    }
    struct slice sent = slice_first(question->sent_method, SHOWN_METHOD_MAX);
    struct slice counted = question_shown_method(question);
    buffer_printf(out, "%.*s ", SLICE_ARGS(sent));
    question_add_url(question, question_shown_path(question), out);
    if (!slice_equal_nocase(counted, sent))
        buffer_printf(out, ", which counts as %.*s,", SLICE_ARGS(counted));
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
