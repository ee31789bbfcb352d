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

static void add_list(struct buffer *out, const char *before, const json_t *object, const char *key)
{
    const json_t *list = json_object_get(object, key);
    size_t count = json_array_size(list),
           shown = count <= SUMMARY_LIST_MAX || strcmp(key, "methods") == 0 ? count
                                                                            : SUMMARY_LIST_MAX - 1;
    for (size_t i = 0; i < shown; i++)
        buffer_printf(out, "%s%s", i ? ", " : before, json_string_value(json_array_get(list, i)));
    if (shown < count)
        buffer_printf(out, " and %zu more", count - shown);
}

static void add_methods(struct buffer *out, const json_t *object)
{
    const json_t *methods = json_object_get(object, "methods");
    size_t named = json_array_size(methods);
    if (!json_list_has(methods, "*")) {
        add_list(out, "", object, "methods");
    } else if (json_list_has(methods, "GET")) {
        buffer_add_string(out, "any method");
    } else {
        CLEANUP(json_decref_at) json_t *rest = json_pack("{s[]}", "methods");
        for (size_t i = 0; i < named; i++)
            if (strcmp(json_string_value(json_array_get(methods, i)), "*") != 0)
                json_array_append(json_object_get(rest, "methods"), json_array_get(methods, i));
        add_list(out, "", rest, "methods");
        buffer_add_string(out, named > 1 ? " and other methods" : "other methods");
    }
}

/* The requests that the change is about: "GET, HEAD to api.example on /v1/things in DE". */
static void add_scope(struct buffer *out, const struct change *change)
{
    const json_t *object = change->object, *paths = json_object_get(object, "paths");
    if (change->of_answers && !change->tunnel) {
        add_list(out, "what is allowed on ", object, "hosts");
        add_list(out, ", at ", object, "addresses");
        return;
    }
    if (change->tunnel)
        buffer_add_string(out, "a tunnel");
    else
        add_methods(out, object);
    add_list(out, change->dimension == DIMENSION_SCHEME ? " over plain HTTP to " : " to ", object,
             "hosts");
    if (!json_list_has(paths, "/**"))
        add_list(out, change->odd ? " on odd spellings of " : " on ", object, "paths");
    else if (change->dimension == DIMENSION_PATH)
        buffer_add_string(out, change->odd ? " on oddly spelt paths" : " on any path");
    add_list(out, " at ", object, "addresses");
    add_list(out, " in ", object, "countries");
    add_list(out, " in ", object, "networks");
    if (change->dimension >= DIMENSION_ADDRESS && change->dimension <= DIMENSION_ASN &&
        !json_object_get(object, "addresses") && !json_object_get(object, "countries") &&
        !json_object_get(object, "networks"))
        buffer_printf(out, " %s",
                      change->dimension == DIMENSION_ADDRESS   ? "at any public address"
                      : change->dimension == DIMENSION_COUNTRY ? "in any country"
                                                               : "in any network");
}

static void add_time(struct buffer *out, const char *before, int64_t time)
{
    if (time && time != NEVER) {
        buffer_add_string(out, before);
        clock_describe_end(out, time);
    }
}

static void summarise(struct buffer *out, const struct change *change)
{
    const json_t *object = change->object;
    const char *secret = json_text(object, "secret");
    const json_t *wide = json_object_get(object, change->widens ? "after" : "before"),
                 *narrow = json_object_get(object, change->widens ? "before" : "after");
    bool only_secret = strcmp(json_text(narrow, "decision"), "allow") == 0 ||
                       strcmp(json_text(narrow, "decision"), json_text(wide, "decision")) == 0;
    if (!wide)
        buffer_add_string(out, change->dimension == DIMENSION_MASK
                                   ? "unmasked replies to "
                                   : "a client's own credential on ");
    else if (only_secret)
        buffer_printf(out, "the secret %s on ", secret);
    add_scope(out, change);
    if (wide && !only_secret && *secret)
        buffer_printf(out, ", with the secret %s", secret);
    if (strcmp(json_text(wide, "decision"), "ask") == 0)
        buffer_add_string(out, ", if approved");
    else if (strcmp(json_text(narrow, "decision"), "ask") == 0)
        buffer_add_string(out, ", without approval");
    if (wide && only_secret && !change->widens && !*json_text(narrow, "secret"))
        buffer_add_string(out, ", where a client's own credential now passes");
    add_time(out, ", from ", change->from);
    add_time(out, ", until ", change->until);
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
    summarise(&summary, change);
    json_object_set_new(change->object, "summary", allocated(json_string(buffer_string(&summary))));
}
