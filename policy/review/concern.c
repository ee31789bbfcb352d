#include "policy/review/concern.h"

#include "common/pattern.h"

static bool names(const struct policy *policy, const struct rule_host *host,
                  const struct authority *to)
{
    if (!rule_host_has_port(host, to->port))
        return false;
    return host->pattern.count ? host_pattern_matches(policy_text(policy, host->pattern), &to->host)
                               : range_touches(host->range, to->host.address);
}

bool rule_covers_method(const struct policy *policy, const struct rule *rule,
                        const struct question *question)
{
    const struct span *methods = POLICY_TABLE(policy, TABLE_METHODS, struct span);
    for (size_t i = 0; i < rule->methods.count; i++) {
        struct slice method = policy_text(policy, methods[rule->methods.first + i]);
        if (slice_equal_nocase(method, question->methods[0]) ||
            (rule->kind != VERDICT_ALLOW && slice_equal_nocase(method, question->sent_method)))
            return true;
    }
    return !rule->methods.count;
}

static void search_chain(const struct policy *policy, const struct question *question,
                         uint32_t first, struct buffer *out)
{
    const struct rule_host *hosts = POLICY_TABLE(policy, TABLE_HOSTS, struct rule_host);
    for (uint32_t i = first; i != NO_HOST; i = hosts[i].next) {
        const struct rule *rule = POLICY_TABLE(policy, TABLE_RULES, struct rule) + hosts[i].rule;
        if ((rule->profile != EVERY_PROFILE && rule->profile != question->profile) ||
            !names(policy, &hosts[i], &question->to))
            continue;
        bool live = question->now < rule->expires;
        struct concern concern = {rule, i, live && rule_covers_method(policy, rule, question)};
        BUFFER_PUSH(out, concern);
    }
}

void concern_find(const struct policy *policy, const struct question *question, struct buffer *out)
{
    if (question->to.host.literal) {
        search_chain(policy, question, policy->header->first_range, out);
        return;
    }
    struct slice suffix = host_name(&question->to.host), label;
    for (; suffix.length; slice_cut(suffix, '.', &label, &suffix))
        search_chain(policy, question, policy_bucket(policy, suffix), out);
    search_chain(policy, question, policy_bucket(policy, suffix), out);
}
