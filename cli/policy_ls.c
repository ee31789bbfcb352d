/* eclusa policy ls */
#include "cli/policy.h"
#include "common/clock.h"

static bool wants_json;

static void add_conditions(json_t *object, const struct policy *policy, const struct rule *rule)
{
    const struct rule_host *hosts = POLICY_TABLE(policy, TABLE_HOSTS, struct rule_host);
    const struct span *methods = POLICY_TABLE(policy, TABLE_METHODS, struct span);
    const struct rule_path *paths = POLICY_TABLE(policy, TABLE_PATHS, struct rule_path);
    const struct range *ranges = POLICY_TABLE(policy, TABLE_RANGES, struct range);
    const struct place *places = POLICY_TABLE(policy, TABLE_PLACES, struct place);
    for (size_t i = 0; i < rule->hosts.count; i++) {
        SCOPED_BUFFER(host);
        policy_format_host(policy, &hosts[rule->hosts.first + i], &host);
        json_append(object, "hosts", json_slice(buffer_slice(&host)));
    }
    for (size_t i = 0; i < rule->methods.count; i++)
        json_append(object, "methods",
                    json_slice(policy_text(policy, methods[rule->methods.first + i])));
    for (size_t i = 0; i < rule->paths.count; i++)
        json_append(object, "paths",
                    json_slice(policy_text(policy, paths[rule->paths.first + i].as_sent)));
    for (size_t i = 0; i < rule->addresses.count; i++)
        json_append(object, "addresses",
                    json_string(range_text(ranges[rule->addresses.first + i]).text));
    for (size_t i = 0; i < rule->countries.count; i++)
        json_append(object, "countries", json_string(places[rule->countries.first + i].country));
    for (size_t i = 0; i < rule->asns.count; i++)
        json_append(object, "asns", json_integer(places[rule->asns.first + i].asn));
}

static void add_text(json_t *object, const char *key, const struct policy *policy, struct span span)
{
    if (span.count)
        json_object_set_new(object, key, json_slice(policy_text(policy, span)));
}

static json_t *describe(const struct policy *policy, const struct rule *rule)
{
    json_t *object = allocated(json_pack("{ss}", "decision", verdict_name(rule->kind)));
    add_text(object, "name", policy, rule->name);
    add_conditions(object, policy, rule);
    if (rule->tunnel)
        json_object_set_new(object, "tunnel", json_true());
    add_text(object, "secret", policy, rule->secret);
    if (rule->optional)
        json_object_set_new(object, "optional", json_true());
    if (!rule->masks)
        json_object_set_new(object, "mask", json_false());
    if (rule->own_credential != OWN_CREDENTIAL_REPLACE)
        json_object_set_new(
            object, "own_credential",
            json_string(rule->own_credential == OWN_CREDENTIAL_KEEP ? "keep" : "deny"));
    if (rule->expires != NEVER) {
        SCOPED_BUFFER(time);
        clock_format(&time, rule->expires);
        json_object_set_new(object, "expires", json_slice(buffer_slice(&time)));
        json_object_set_new(object, "expired", json_boolean(clock_wall() >= rule->expires));
    }
    if (rule->profile != EVERY_PROFILE)
        add_text(object, "profile", policy,
                 POLICY_TABLE(policy, TABLE_PROFILES, struct span)[rule->profile]);
    add_text(object, "reason", policy, rule->reason);
    add_text(object, "owner", policy, rule->owner);
    add_text(object, "file", policy, rule->file);
    json_object_set_new(object, "line", json_integer(rule->line));
    return object;
}

json_t *describe_rules(const struct policy *policy, const uint32_t *profile)
{
    json_t *all = allocated(json_array());
    const struct rule *rules = POLICY_TABLE(policy, TABLE_RULES, struct rule);
    for (const struct rule *rule = rules; rule < rules + policy_rule_count(policy); rule++)
        if (!profile || rule->profile == EVERY_PROFILE || rule->profile == *profile)
            json_array_append_new(all, describe(policy, rule));
    return all;
}

void print_rule(const json_t *rule)
{
    static const char *const details[] = {"hosts",     "methods",        "paths",  "addresses",
                                          "countries", "asns",           "tunnel", "secret",
                                          "optional",  "own_credential", "mask",   "expires",
                                          "expired",   "profile",        "reason", "owner"};
    for (enum verdict kind = VERDICT_ALLOW; kind <= VERDICT_DENY; kind++)
        if (strcmp(json_text(rule, "decision"), verdict_name(kind)) == 0)
            print_verdict(kind);
    print_line(" %s  (%s:%lld)", json_text(rule, "name"), json_text(rule, "file"),
               json_count(rule, "line"));
    for (size_t d = 0; d < COUNT_OF(details); d++) {
        const json_t *value = json_object_get(rule, details[d]), *item;
        SCOPED_BUFFER(text);
        size_t i;
        buffer_add_string(&text, json_is_true(value) ? "yes"
                                 : json_is_false(value) && strcmp(details[d], "mask") == 0
                                     ? "no"
                                     : json_text(rule, details[d]));
        json_array_foreach(value, i, item) {
            buffer_add_string(&text, i ? ", " : "");
            if (json_is_integer(item))
                buffer_add_number(&text, (uint64_t)json_integer_value(item));
            else
                buffer_add_string(&text, json_string_value(item));
        }
        if (buffer_length(&text))
            print_line("  %-9s %s", details[d], buffer_string(&text));
    }
}

static enum status ls(struct invocation *invocation)
{
    CLEANUP(string_free) char *source = home_policy_source(&invocation->home, policy_given);
    uint32_t profile;
    CLEANUP(policy_release_at)
    struct policy *policy = load_policy(source, NULL, &profile, &invocation->error);
    if (!policy)
        return STATUS_FAILED;

    CLEANUP(json_decref_at) json_t *all = describe_rules(policy, profile_given ? &profile : NULL);
    for (size_t i = 0; !wants_json && i < json_array_size(all); i++)
        print_rule(json_array_get(all, i));
    if (wants_json)
        print_json(all);
    else if (!policy_rule_count(policy))
        report("%s has no rules, so it refuses everything", source);
    return STATUS_YES;
}

const struct command policy_ls_command = {
    .name = "ls",
    .summary = "List the rules, with includes and presets expanded",
    .example = "eclusa policy ls --policy github-write",
    .options =
        (struct option[]){POLICY_OPTION("a file or a preset (default: what `serve` would use)"),
                          PROFILE_OPTION("only the rules that hold in this profile"),
                          JSON_OPTION(&wants_json),
                          {0}},
    .as_root = POLICY_AS_ROOT,
    .run = ls,
};
