#include "policy/review/concern.h"

#include "common/pattern.h"
#include "policy/index.h"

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

struct search {
    const struct policy *policy;
    const struct question *question;
    struct buffer *found;
};

static void consider(void *context, uint32_t entry)
{
    const struct search *search = context;
    const struct policy *policy = search->policy;
    const struct question *question = search->question;
    const struct rule_host *host = POLICY_TABLE(policy, TABLE_HOSTS, struct rule_host) + entry;
    const struct rule *rule = POLICY_TABLE(policy, TABLE_RULES, struct rule) + host->rule;
    if ((rule->profile != EVERY_PROFILE && rule->profile != question->profile) ||
        !names(policy, host, &question->to))
        return;
    bool live = question->now < rule->expires;
    struct concern concern = {rule, entry, live && rule_covers_method(policy, rule, question)};
    BUFFER_PUSH(search->found, concern);
}

void concern_find(const struct policy *policy, const struct question *question, struct buffer *out)
{
    struct search search = {policy, question, out};
    if (question->to.host.literal)
        index_visit_address(policy, question->to.host.address, consider, &search);
    else
        index_visit_name(policy, host_name(&question->to.host), consider, &search);
}
