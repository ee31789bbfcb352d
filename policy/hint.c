#include "policy/hint.h"

#include "common/pattern.h"

#define SHOWN_RANGES_MAX 8
#define ANY_PUBLIC_ADDRESS "1.0.0.0"

/* How an entry of `hosts` falls short of a host, from the farthest to the nearest. */
enum gap {
    GAP_UNRELATED,
    GAP_LITERAL,  /* **, for 192.0.2.7 */
    GAP_CHILD,    /* www.x.com, for x.com */
    GAP_PARENT,   /* x.com, for a.x.com */
    GAP_APEX,     /* *.x.com, for x.com */
    GAP_TOO_DEEP, /* *.x.com, for a.b.x.com */
    GAP_NONE,
};

struct candidate {
    const struct rule *rule;
    const struct rule_host *host;
    enum gap gap;
    bool has_port, in_profile;
};

static bool is_under(struct slice name, struct slice parent)
{
    return slice_chop(&name, parent) && slice_ends_with(name, SLICE("."));
}

/* Whether the pattern matches the host's parent, or a name above that. */
static bool matches_above(struct slice pattern, const struct host *host)
{
    struct slice rest = host_name(host), label;
    struct host parent;
    struct error unused;
    while (slice_cut(rest, '.', &label, &rest))
        if (host_parse(rest, &parent, &unused) && host_pattern_matches(pattern, &parent))
            return true;
    return false;
}

static enum gap find_gap(const struct policy *policy, const struct rule_host *entry,
                         const struct host *host)
{
    struct slice pattern = policy_text(policy, entry->pattern), name = host_name(host), first, rest;
    if (!pattern.length)
        return host->literal && range_admits(entry->range, host->address) ? GAP_NONE
                                                                          : GAP_UNRELATED;
    if (host->literal)
        return slice_is(pattern, "**") ? GAP_LITERAL : GAP_UNRELATED;
    if (host_pattern_matches(pattern, host))
        return GAP_NONE;

    slice_cut(pattern, '.', &first, &rest);
    bool wild = slice_is(first, "*") || slice_is(first, "**");
    if (slice_equal(rest, name))
        return wild ? GAP_APEX : GAP_CHILD;
    if (!slice_has(pattern, '*'))
        return is_under(name, pattern) ? GAP_PARENT : GAP_UNRELATED;
    return slice_is(first, "*") && matches_above(pattern, host) ? GAP_TOO_DEEP : GAP_UNRELATED;
}

/* Zero is too far to mention. Another profile's rule counts only if it lacks nothing else. */
static unsigned nearness(struct candidate candidate)
{
    if (!candidate.gap)
        return 0;
    if (!candidate.in_profile && (candidate.gap != GAP_NONE || !candidate.has_port))
        return 0;
    return 2 * candidate.gap + candidate.has_port;
}

static struct candidate find_nearest(const struct policy *policy, const struct question *question)
{
    const struct rule_host *hosts = POLICY_TABLE(policy, TABLE_HOSTS, struct rule_host);
    struct candidate nearest = {0};
    for (size_t i = 0; i < POLICY_ROWS(policy, TABLE_HOSTS, struct rule_host); i++) {
        const struct rule *rule = POLICY_TABLE(policy, TABLE_RULES, struct rule) + hosts[i].rule;
        if (rule->kind == VERDICT_DENY || question->now >= rule->expires)
            continue;
        struct candidate candidate = {
            .rule = rule,
            .host = &hosts[i],
            .gap = find_gap(policy, &hosts[i], &question->to.host),
            .has_port = rule_host_has_port(&hosts[i], question->to.port),
            .in_profile = rule->profile == EVERY_PROFILE || rule->profile == question->profile,
        };
        if (nearness(candidate) > nearness(nearest))
            nearest = candidate;
    }
    return nearest;
}

static void add_gap(const struct policy *policy, struct candidate nearest, const char *name,
                    struct buffer *out)
{
    struct slice pattern = policy_text(policy, nearest.host->pattern);
    switch (nearest.gap) {
    case GAP_LITERAL:
        buffer_add_string(out, ", which is every name but no address");
        break;
    case GAP_CHILD:
    case GAP_APEX:
        buffer_printf(out, ", which does not cover %s itself", name);
        break;
    case GAP_PARENT:
        buffer_printf(out, ", which is that name alone (**.%.*s is those under it)",
                      SLICE_ARGS(pattern));
        break;
    case GAP_TOO_DEEP:
        buffer_printf(out, ", where * is one label (*%.*s takes several)", SLICE_ARGS(pattern));
        break;
    default:
        break;
    }
}

static const struct rule *add_near_miss(const struct policy *policy,
                                        const struct question *question, struct buffer *out)
{
    struct candidate nearest = find_nearest(policy, question);
    if (!nearest.rule)
        return NULL;

    buffer_printf(out, "Rule %.*s has ", SLICE_ARGS(policy_text(policy, nearest.rule->name)));
    policy_format_host(policy, nearest.host, out);
    add_gap(policy, nearest, question->to.host.name, out);
    if (!nearest.has_port)
        buffer_printf(out, ", %s not port %u%s", nearest.gap == GAP_NONE ? "but" : "and",
                      question->to.port,
                      nearest.host->first_port ? "" : ": with no port, it means 80 and 443");
    if (!nearest.in_profile) {
        struct span name = POLICY_TABLE(policy, TABLE_PROFILES, struct span)[nearest.rule->profile];
        buffer_printf(out, ", but only in the profile %.*s", SLICE_ARGS(policy_text(policy, name)));
    }
    buffer_add_char(out, '.');
    return nearest.rule;
}

static void add_addresses(const struct policy *policy, const struct rule *rule, struct buffer *out)
{
    const struct range *ranges =
        POLICY_TABLE(policy, TABLE_RANGES, struct range) + rule->addresses.first;
    for (size_t i = 0; i < SMALLER(rule->addresses.count, SHOWN_RANGES_MAX); i++)
        buffer_printf(out, "%s%s", i ? ", " : "", range_text(ranges[i]).text);
    if (rule->addresses.count > SHOWN_RANGES_MAX)
        buffer_printf(out, " and %u more", rule->addresses.count - SHOWN_RANGES_MAX);
}

fact_set hint_facts_wanted(const struct inquiry *inquiry, const struct decision *decision)
{
    const struct question *question = &inquiry->question;
    const struct host *host = &question->to.host;
    struct endpoint to = {host->literal ? host->address : inquiry->address, question->to.port};
    if (!(host->literal || inquiry->has_address) ||
        address_classify(to, question->machine) != ADDRESS_PUBLIC)
        return 0;
    return decision_facts(decision) & ~place_facts(inquiry->atlas.supposed);
}

/* The rule that would deny the request at a public address of which nothing more is known. */
static const struct rule *find_deny_by_place(const struct policy *policy,
                                             const struct inquiry *inquiry)
{
    struct atlas atlas = {.supposed = inquiry->atlas.supposed};
    struct question question = inquiry->question;
    struct address anywhere;
    struct decision decision;
    question.atlas = &atlas;
    if (!address_parse(SLICE(ANY_PUBLIC_ADDRESS), &anywhere))
        return NULL;
    policy_rehearse(policy, &question, &anywhere, &decision);
    return decision.reason == REASON_DENIED_BY_RULE && rule_facts(decision.rule) ? decision.rule
                                                                                 : NULL;
}

const struct rule *hint_give(const struct policy *policy, const struct inquiry *inquiry,
                             const struct decision *decision, struct buffer *out)
{
    const struct rule *rule = decision->rule;
    if (!rule)
        return decision->reason == REASON_NOT_ALLOWED
                   ? add_near_miss(policy, &inquiry->question, out)
                   : NULL;

    bool addressed = inquiry->has_address || inquiry->question.to.host.literal;
    bool unplaced = rule_facts(rule) & ~place_facts(inquiry->atlas.supposed);
    if (decision->reason == REASON_ADDRESS_NOT_ALLOWED) {
        buffer_add_string(out, "The rule's addresses are ");
        add_addresses(policy, rule, out);
        buffer_add_char(out, '.');
    } else if (decision->verdict != VERDICT_DENY && !addressed &&
               (rule->addresses.count || unplaced)) {
        buffer_add_string(out, "That holds only if the name resolves to where the rule says.");
    } else if (decision->verdict != VERDICT_DENY && !addressed) {
        const struct rule *deny = find_deny_by_place(policy, inquiry);
        if (deny)
            buffer_printf(out, "Rule %.*s denies it if the name resolves to where that rule says.",
                          SLICE_ARGS(policy_text(policy, deny->name)));
    }
    return NULL;
}
