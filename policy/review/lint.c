#include "policy/review/lint.h"

#include "common/clock.h"
#include "policy/preset.h"
#include "policy/review/concern.h"
#include "policy/review/diff.h"
#include "policy/review/risk.h"
#include "policy/review/shadow.h"
#include "policy/review/traffic.h"

#include <stdlib.h>

#define SOON (14 * DAY)

/* These follow the risks, which are checks too. */
enum check {
    CHECK_NO_OWNER = RISK_COUNT,
    CHECK_SHADOWED,
    CHECK_EXPIRED,
    CHECK_EXPIRING,
    CHECK_UNPINNED,
    CHECK_UNUSED,
    CHECK_COUNT
};

static const struct risk_info checks[CHECK_COUNT] = {
    [CHECK_NO_OWNER] = {"no_owner", "no owner is given"},
    [CHECK_SHADOWED] = {"shadowed", "removing the rule would change nothing"},
    [CHECK_EXPIRED] = {"expired", "the rule has expired"},
    [CHECK_EXPIRING] = {"expiring", "the rule expires within 14 days"},
    [CHECK_UNPINNED] = {"unpinned_preset", "a preset is included without its version"},
    [CHECK_UNUSED] = {"unused", "no recorded request matches the rule"},
};

struct finding {
    json_t *object;
    enum level level;
    size_t order; /* of its file */
};

struct lint {
    const struct policy *policy;
    const struct lint_options *options;
    const struct rule *rules;
    size_t rule_count;
    struct buffer findings;
    struct numbering said; /* a file that two profiles include has its rules twice */
    struct standing *standings;
    bool *used;
    struct {
        struct host host;
        uint32_t profile;
        struct slice secret;
    } last;
};

static void lint_free(struct lint *lint)
{
    BUFFER_FOREACH(struct finding, finding, &lint->findings)
        json_decref(finding->object);
    buffer_free(&lint->findings);
    numbering_free(&lint->said);
    free(lint->standings);
    free(lint->used);
}

const char *level_name(enum level level)
{
    static const char *const names[] = {
        [LEVEL_NOTE] = "note", [LEVEL_WARNING] = "warning", [LEVEL_ERROR] = "error"};
    return names[level];
}

static const struct risk_info *check_info(unsigned check)
{
    return check < RISK_COUNT ? risk_info(check) : &checks[check];
}

const char *lint_meaning(const char *code)
{
    for (unsigned check = 0; check < CHECK_COUNT; check++)
        if (strcmp(check_info(check)->code, code) == 0)
            return check_info(check)->meaning;
    return code;
}

static bool is_presets(const struct lint *lint, const struct rule *rule)
{
    return preset_find(policy_text(lint->policy, rule->file)) != NULL;
}

static char *key_of(const struct lint *lint, const struct rule *rule, unsigned check)
{
    return string_format("%u %u %u %.*s", check, rule->line, rule->column,
                         SLICE_ARGS(policy_text(lint->policy, rule->file)));
}

/* Of the rule, only the place need be set. Each check says one thing about one place. */
PRINTF_LIKE(5, 6)
static void add(struct lint *lint, const struct rule *rule, unsigned check, enum level level,
                const char *format, ...)
{
    CLEANUP(string_free) char *key = key_of(lint, rule, check);
    if (!numbering_is_news(&lint->said, slice_of(key)))
        return;
    struct error message;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&message, format, arguments);
    va_end(arguments);

    json_t *object = allocated(json_pack(
        "{ss ss so si si}", "code", check_info(check)->code, "level", level_name(level), "message",
        json_printable(message.message), "line", rule->line, "column", rule->column));
    json_set_text(object, "file", policy_text(lint->policy, rule->file));
    json_set_text(object, "rule", policy_text(lint->policy, rule->name));
    json_set_text(object, "reason", policy_text(lint->policy, rule->reason));
    json_set_text(object, "owner", policy_text(lint->policy, rule->owner));
    struct finding finding = {object, level, rule->file.first};
    BUFFER_PUSH(&lint->findings, finding);
}

/* What is the very purpose of a rule is only noted. Nobody can edit a preset, but may drop one. */
static void add_risk(struct lint *lint, const struct rule *rule, enum risk risk,
                     const json_t *change)
{
    bool usual = risk == RISK_SECRET || risk == RISK_WRITE_METHOD || risk == RISK_EXPIRY_LIFTED;
    if (risk == RISK_NO_REASON || risk == RISK_OWN_CREDENTIAL || (usual && is_presets(lint, rule)))
        return;
    bool grave = !usual && (!is_presets(lint, rule) || risk == RISK_PUBLIC_WILDCARD);
    add(lint, rule, risk, grave ? LEVEL_WARNING : LEVEL_NOTE, "%s: %s",
        json_text(change, "summary"), risk_info(risk)->meaning);
}

/* A policy's risks are those of going to it from an empty one. */
static bool find_risks(struct lint *lint, const struct policy *empty)
{
    CLEANUP(json_decref_at)
    json_t *diff = diff_policies(empty, lint->policy, lint->options->now, EFFORT_FULL);
    size_t i, k;
    const json_t *change, *risk;
    json_array_foreach(json_object_get(diff, "changes"), i, change)
        json_array_foreach(json_object_get(change, "risks"), k, risk)
            add_risk(lint, &lint->rules[json_count(change, DIFF_RULE_INDEX)],
                     risk_named(json_string_value(risk)), change);
    return json_is_true(json_object_get(diff, "complete"));
}

/* The name of a secret that a rule or a known service has for the sample's host; or nothing. */
static struct slice secret_at_host(struct lint *lint, const struct sample *sample)
{
    const struct host *host = &sample->question.to.host;
    if (host_equal(host, &lint->last.host) && sample->profiles.items[0] == lint->last.profile)
        return lint->last.secret;
    const char *service = lint->options->service_at(host);
    struct slice secret = slice_of(service ? service : "");
    ENTRIES_FOREACH(entry, sample->pair, sample->by_host)
        if (entry->rule->secret.count && entry->rule->expires > lint->options->now)
            secret = policy_text(lint->policy, entry->rule->secret);
    lint->last.host = *host;
    lint->last.profile = sample->profiles.items[0];
    return lint->last.secret = secret;
}

/* A request with no secret, to a host that takes keys, can carry a stranger's. */
static bool find_bare_request(const struct sample *sample, void *context)
{
    struct lint *lint = context;
    const struct decision *decision = &sample->decisions[SIDE_NEW];
    if (decision->verdict == VERDICT_DENY || decision->grants.count ||
        is_presets(lint, decision->rule))
        return false;
    struct slice secret = secret_at_host(lint, sample);
    if (secret.length)
        add(lint, decision->rule, RISK_OWN_CREDENTIAL, LEVEL_WARNING,
            "it reaches %s without the secret %.*s, so a client's own credential passes",
            sample->question.to.host.name, SLICE_ARGS(secret));
    return false;
}

static void check_terms(struct lint *lint, const struct rule *rule)
{
    const struct policy *policy = lint->policy;
    int64_t now = lint->options->now;
    bool strict = lint->options->strict;
    if (rule->expires != NEVER) {
        SCOPED_BUFFER(time);
        clock_describe_end(&time, rule->expires);
        if (rule->expires <= now)
            add(lint, rule, CHECK_EXPIRED, LEVEL_WARNING, "it expired at %s", buffer_string(&time));
        else if (rule->expires <= now + SOON)
            add(lint, rule, CHECK_EXPIRING, LEVEL_WARNING, "it expires at %s",
                buffer_string(&time));
    }
    if (!slice_trim(policy_text(policy, rule->reason)).length &&
        (strict || rule->kind != VERDICT_DENY))
        add(lint, rule, RISK_NO_REASON, strict ? LEVEL_ERROR : LEVEL_NOTE, "no reason is given");
    if (strict && !slice_trim(policy_text(policy, rule->owner)).length)
        add(lint, rule, CHECK_NO_OWNER, LEVEL_ERROR, "no owner is given");
    if (rule->own_credential == OWN_CREDENTIAL_KEEP)
        add(lint, rule, RISK_OWN_CREDENTIAL, LEVEL_WARNING,
            "a client's own credential is kept, in place of the secret %.*s",
            SLICE_ARGS(policy_text(policy, rule->secret)));
    if (rule->optional)
        add(lint, rule, RISK_OWN_CREDENTIAL, LEVEL_WARNING,
            "a client's own credential passes while the secret %.*s is not stored",
            SLICE_ARGS(policy_text(policy, rule->secret)));
}

static void check_includes(struct lint *lint)
{
    const struct policy *policy = lint->policy;
    const struct span all = {0, (uint32_t)POLICY_ROWS(policy, TABLE_UNPINNED, struct unpinned)};
    ROWS_FOREACH(struct unpinned, row, policy, TABLE_UNPINNED, all)
        add(lint, &(struct rule){.file = row->file, .line = row->line, .column = row->column},
            CHECK_UNPINNED, LEVEL_WARNING,
            "the preset has no version; write %.*s@1, which is what it means",
            SLICE_ARGS(policy_text(policy, row->preset)));
}

static void note_use(const struct recorded *recorded, void *context)
{
    struct lint *lint = context;
    const struct policy *policy = lint->policy;
    struct question question = recorded->question;
    SCOPED_BUFFER(concerns);
    question.now = lint->options->now;
    if (!policy_find_profile(policy, recorded->profile, &question.profile))
        return;
    concern_find(policy, &question, &concerns);
    BUFFER_FOREACH(const struct concern, concern, &concerns) {
        bool *used = &lint->used[concern->rule - lint->rules];
        if (*used || !concern->applies)
            continue;
        /* A record that shows no path may have been for any. */
        struct decision decision = {0};
        if (recorded->sight == SIGHT_REQUEST || recorded->sight == SIGHT_TUNNEL)
            policy_rehearse_among(policy, &(struct shortlist){&concern->host, 1}, &question,
                                  recorded->address, &decision);
        *used = decision.verdict != VERDICT_DENY || traffic_is_unplaced(recorded, &decision);
    }
}

/* Keeps a check from speaking of this place. */
static void exempt(struct lint *lint, const struct rule *rule, unsigned check)
{
    CLEANUP(string_free) char *key = key_of(lint, rule, check);
    numbering_add(&lint->said, slice_of(key));
}

static void report_idle(struct lint *lint, bool shadows_known)
{
    for (size_t i = 0; i < lint->rule_count; i++) {
        const struct rule *rule = &lint->rules[i];
        bool aside = is_presets(lint, rule) || rule->expires <= lint->options->now;
        if (aside || lint->standings[i].needed || !shadows_known)
            exempt(lint, rule, CHECK_SHADOWED);
        if (aside || lint->used[i] || !lint->options->log_count || rule->kind == VERDICT_DENY)
            exempt(lint, rule, CHECK_UNUSED);
    }
    for (size_t i = 0; i < lint->rule_count; i++) {
        const struct rule *rule = &lint->rules[i], *by = lint->standings[i].by;
        if (by)
            add(lint, rule, CHECK_SHADOWED, LEVEL_WARNING,
                "it has no effect: %s rule %.*s already covers it", verdict_name(by->kind),
                SLICE_ARGS(policy_text(lint->policy, by->name)));
        add(lint, rule, CHECK_SHADOWED, LEVEL_WARNING, "it has no effect on any request");
        add(lint, rule, CHECK_UNUSED, LEVEL_WARNING, "no recorded request matches it");
    }
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    if (a->level != b->level)
        return a->level > b->level ? -1 : 1;
    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    static const char *const keys[] = {"line", "column"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (json_count(a->object, keys[i]) != json_count(b->object, keys[i]))
            return json_count(a->object, keys[i]) < json_count(b->object, keys[i]) ? -1 : 1;
    return strcmp(json_text(a->object, "message"), json_text(b->object, "message"));
}

json_t *lint_policy(const struct policy *policy, const struct lint_options *options,
                    uint64_t *unreadable, struct error *error)
{
    CLEANUP(lint_free)
    struct lint lint = {policy, options, POLICY_TABLE(policy, TABLE_RULES, struct rule),
                        policy_rule_count(policy)};
    lint.standings = allocate(lint.rule_count * sizeof *lint.standings);
    lint.used = allocate(lint.rule_count * sizeof *lint.used);
    CLEANUP(policy_release_at) struct policy *empty = policy_load_text("", SLICE(""), error);
    struct traffic_logs logs = {options->logs, options->log_count};
    struct traffic_gaps gaps = {0};
    if (!empty || !traffic_read(&logs, note_use, &lint, &gaps, error))
        return NULL;
    *unreadable = gaps.unreadable;

    for (size_t i = 0; i < lint.rule_count; i++) {
        lint.standings[i].needed = is_presets(&lint, &lint.rules[i]);
        if (!lint.standings[i].needed)
            check_terms(&lint, &lint.rules[i]);
    }
    check_includes(&lint);
    CLEANUP(pair_close) struct pair pair;
    pair_open(&pair, empty, policy, options->now);
    bool complete = find_risks(&lint, empty) &&
                    sweep_pair(&pair, &(struct effort){EFFORT_FULL}, find_bare_request, &lint);
    pair.weighs_denials = true;
    complete = complete && shadows_find(&pair, lint.standings);
    report_idle(&lint, complete);

    json_t *findings = allocated(json_array());
    if (buffer_length(&lint.findings))
        qsort(lint.findings.data, BUFFER_COUNT(&lint.findings, struct finding),
              sizeof(struct finding), compare_findings);
    BUFFER_FOREACH(const struct finding, finding, &lint.findings)
        json_array_append(findings, finding->object);
    return allocated(json_pack("{sb so}", "complete", complete, "findings", findings));
}
