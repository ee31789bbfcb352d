#include "policy/review/change.h"

#include "common/clock.h"
#include "policy/explain.h"
#include "policy/review/diff.h"

static const char *const dimension_names[DIMENSION_COUNT] = {
    [DIMENSION_PROFILE] = "profile", [DIMENSION_TUNNEL] = "tunnel",
    [DIMENSION_HOST] = "host",       [DIMENSION_PORT] = "port",
    [DIMENSION_ADDRESS] = "address", [DIMENSION_COUNTRY] = "country",
    [DIMENSION_ASN] = "asn",         [DIMENSION_METHOD] = "method",
    [DIMENSION_PATH] = "path",       [DIMENSION_SCHEME] = "scheme",
    [DIMENSION_ASK] = "ask",         [DIMENSION_SECRET] = "secret",
    [DIMENSION_MASK] = "mask",       [DIMENSION_CREDENTIAL] = "credential",
    [DIMENSION_EXPIRY] = "expiry",   [DIMENSION_LIMIT] = "limit",
    [DIMENSION_PAUSE] = "pause",
};

struct change change_new(bool widens, enum dimension dimension, const struct pair *pair,
                         struct numbers profiles)
{
    json_t *names = allocated(json_array());
    for (size_t i = 0; i < profiles.count; i++)
        json_array_append_new(names, json_slice(pair_profile(pair, profiles.items[i])->name));
    json_t *object = allocated(
        json_pack("{ss ss so sn sn sn sn sn sn sn sn sn}", "kind", widens ? "widened" : "narrowed",
                  "dimension", dimension_names[dimension], "profiles", names, "risks", "summary",
                  "rule", "file", "line", "in", "reason", "owner", "secret"));
    return (struct change){object, widens, dimension, .family = UNNUMBERED};
}

void change_set_place(struct change *change, const struct policy *policy, enum side side,
                      struct span file, uint32_t line)
{
    json_set_text(change->object, "file", policy_text(policy, file));
    json_object_set_new(change->object, "line", json_integer(line));
    json_object_set_new(change->object, "in", json_string(side == SIDE_OLD ? "old" : "new"));
}

static json_t *describe_decision(const struct policy *policy, const struct decision *decision)
{
    json_t *object = allocated(json_pack("{ss sb}", "decision", verdict_name(decision->verdict),
                                         "tunnel", decision->tunnel));
    SCOPED_BUFFER(secrets);
    grants_format(&secrets, &decision->grants);
    json_set_text(object, "secret", buffer_slice(&secrets));
    json_set_text(object, "rule",
                  decision->verdict != VERDICT_DENY || decision->reason == REASON_DENIED_BY_RULE
                      ? policy_text(policy, decision->rule->name)
                      : SLICE(""));
    return object;
}

static bool turns_on_address(const struct sample *sample)
{
    bool turns = sample->private;
    ENTRIES_FOREACH(entry, sample->pair, sample->entries)
        turns |= rule_tests_address(entry->rule) || !entry->host->pattern.count;
    return turns && sample->address && !sample->question.to.host.literal;
}

static json_t *describe_request(const struct sample *sample)
{
    const struct question *question = &sample->question;
    const struct place *place = &sample->atlas.supposed;
    bool connects = question->scheme == SCHEME_TCP;
    SCOPED_BUFFER(url);
    question_add_url(question, connects ? SLICE("") : sample->path, &url);

    json_t *example = allocated(json_object());
    json_set_text(example, "method", connects ? SLICE("CONNECT") : question->methods[0]);
    json_set_text(example, "url", buffer_slice(&url));
    if (turns_on_address(sample))
        json_object_set_new(example, "address", json_string(address_text(*sample->address).text));
    if (place->country[0])
        json_object_set_new(example, "country", json_string(place->country));
    if (place->asn)
        json_object_set_new(example, "asn", json_integer(place->asn));
    if (sample->earlier)
        json_object_set_new(example, "at", json_time(question->now));
    return example;
}

static void set_outcomes(struct change *change, const struct sample *sample)
{
    for (enum side side = 0; side < SIDE_COUNT; side++)
        json_object_set_new(
            change->object, side == SIDE_OLD ? "before" : "after",
            describe_decision(sample->pair->policies[side], &sample->decisions[side]));
}

void change_set_cause(struct change *change, const struct gain *gain)
{
    const struct sample *sample = gain->sample;
    const struct entry *blamed = gain->blamed;
    const struct rule *rule = blamed->rule;
    json_t *object = change->object;
    SCOPED_BUFFER(secrets);
    grants_format(&secrets, &gain->secrets);

    change_set_place(change, blamed->policy, blamed->side, rule->file, rule->line);
    json_set_text(object, "rule", policy_text(blamed->policy, rule->name));
    json_set_text(object, "reason", policy_text(blamed->policy, rule->reason));
    json_set_text(object, "owner", policy_text(blamed->policy, rule->owner));
    json_set_text(object, "secret", buffer_slice(&secrets));
    json_object_set_new(object, DIFF_RULE_INDEX, json_integer(blamed->host->rule));
    json_object_set_new(object, "rule_decision", json_string(verdict_name(rule->kind)));
    if (gain->opener->rule != rule && !change->of_answers)
        json_set_text(object, "allowed_by",
                      policy_text(gain->opener->policy, gain->opener->rule->name));
    if (change->until != NEVER)
        json_object_set_new(object, "until", json_time(change->until));
    if (sample->earlier)
        json_object_set_new(object, "from", json_time(change->from));
    if (gain->reaches || gain->secrets.count)
        set_outcomes(change, sample);
}

void change_offer_example(struct change *change, const struct gain *gain)
{
    if (json_object_get(change->object, "example") || !gain_shows_unapproved(gain))
        return;
    json_object_set_new(change->object, "example", describe_request(gain->sample));
    set_outcomes(change, gain->sample);
}

void change_finish(struct change *change)
{
    json_t *risks = allocated(json_array());
    for (enum risk risk = 0; risk < RISK_COUNT; risk++)
        if (change->risks & RISK_BIT(risk))
            json_array_append_new(risks, json_string(risk_info(risk)->code));
    json_object_set_new(change->object, "risks", risks);
    if (*json_text(change->object, "summary"))
        return;
    SCOPED_BUFFER(summary);
    change_summarise(change, &summary);
    json_object_set_new(change->object, "summary", allocated(json_string(buffer_string(&summary))));
}
