#include "policy/fingerprint.h"

#include "common/table.h"

static void add_texts(struct buffer *out, const struct policy *policy, const struct rule *rule)
{
    if (rule->profile != EVERY_PROFILE)
        buffer_add(out, policy_text(policy, POLICY_TABLE(policy, TABLE_PROFILES,
                                                         struct span)[rule->profile]));
    ROWS_FOREACH(struct rule_host, host, policy, TABLE_HOSTS, rule->hosts) {
        buffer_add_string(out, "\nhost ");
        policy_format_host(policy, host, out);
    }
    ROWS_FOREACH(struct span, method, policy, TABLE_METHODS, rule->methods)
        buffer_printf(out, "\nmethod %.*s", SLICE_ARGS(policy_text(policy, *method)));
    ROWS_FOREACH(struct rule_path, path, policy, TABLE_PATHS, rule->paths)
        buffer_printf(out, "\npath %.*s", SLICE_ARGS(policy_text(policy, path->as_sent)));
    ROWS_FOREACH(struct range, range, policy, TABLE_RANGES, rule->addresses)
        buffer_printf(out, "\naddress %s", range_text(*range).text);
    ROWS_FOREACH(struct place, place, policy, TABLE_PLACES, rule->countries)
        buffer_printf(out, "\ncountry %s", place->country);
    ROWS_FOREACH(struct place, place, policy, TABLE_PLACES, rule->asns)
        buffer_printf(out, "\nasn %u", place->asn);
    buffer_printf(out, "\nsecret %.*s", SLICE_ARGS(policy_text(policy, rule->secret)));
}

uint64_t rule_fingerprint(const struct policy *policy, const struct rule *rule)
{
    SCOPED_BUFFER(text);
    buffer_printf(&text, "%u %d %d %d %u ", rule->kind, rule->tunnel, rule->optional, rule->masks,
                  rule->own_credential);
    add_texts(&text, policy, rule);
    return hash_slice(buffer_slice(&text), 0);
}
