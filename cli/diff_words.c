/* The sentences of a diff, whatever form it is printed in. */
#include "cli/diff_print.h"
#include "policy/review/diff.h"
#include "policy/review/risk.h"

#define NAMES_SHOWN_MAX 6

enum diff_section diff_section_of(const json_t *change)
{
    if (strcmp(json_text(change, "kind"), "widened") != 0)
        return SECTION_NARROWED;
    return json_array_size(json_object_get(change, "risks")) ? SECTION_RISKY : SECTION_WIDENED;
}

const char *diff_section_title(enum diff_section section)
{
    static const char *const titles[] = {
        [SECTION_RISKY] = "Newly reachable, with risks",
        [SECTION_WIDENED] = "Newly reachable",
        [SECTION_NARROWED] = "No longer allowed",
    };
    return titles[section];
}

struct diff_counts diff_count(const json_t *diff)
{
    struct diff_counts counts = {0};
    size_t i;
    const json_t *change;
    json_array_foreach(json_object_get(diff, "changes"), i, change) {
        enum diff_section section = diff_section_of(change);
        counts.risky += section == SECTION_RISKY;
        counts.widened += section != SECTION_NARROWED;
        counts.narrowed += section == SECTION_NARROWED;
    }
    return counts;
}

void diff_add_verdict(struct buffer *out, const json_t *diff)
{
    struct diff_counts counts = diff_count(diff);
    if (!json_is_true(json_object_get(diff, "complete")))
        buffer_add_string(out, counts.widened || counts.narrowed
                                   ? "Too complex to settle, so there may be more than these: "
                                   : "Too complex to settle: anything may have changed");
    else if (!counts.widened && !counts.narrowed)
        buffer_add_string(out, "No change in what can be reached");
    else if (!counts.widened)
        buffer_add_string(out, "Nothing widened, ");
    if (counts.widened)
        buffer_printf(out, "%zu widened (%zu with risks)%s", counts.widened, counts.risky,
                      counts.narrowed ? ", " : "");
    if (counts.narrowed)
        buffer_printf(out, "%zu narrowed", counts.narrowed);
    buffer_add_char(out, '.');
}

static void add_names(struct buffer *out, const json_t *names)
{
    size_t count = json_array_size(names);
    for (size_t i = 0; i < SMALLER(count, NAMES_SHOWN_MAX); i++)
        buffer_printf(out, "%s%s", i ? ", " : "", json_string_value(json_array_get(names, i)));
    if (count > NAMES_SHOWN_MAX)
        buffer_printf(out, " and %zu more", count - NAMES_SHOWN_MAX);
}

void diff_add_risk(struct buffer *out, const json_t *change, const char *code)
{
    enum risk risk = risk_named(code);
    if (risk == RISK_SECRET) {
        buffer_printf(out, "the secret %s goes with it", json_text(change, "secret"));
    } else if (risk == RISK_PUBLIC_WILDCARD && json_object_get(change, "public_hosts")) {
        buffer_add_string(out, "anyone can get a name or an address in ");
        add_names(out, json_object_get(change, "public_hosts"));
    } else if (risk == RISK_OPEN_HOST && json_object_get(change, "open_hosts")) {
        buffer_add_string(out, "anyone can receive data at ");
        add_names(out, json_object_get(change, "open_hosts"));
    } else {
        buffer_add_string(out, risk < RISK_COUNT ? risk_info(risk)->meaning : code);
    }
}

static void add_rule(struct buffer *out, const json_t *change)
{
    const char *name = json_text(change, "rule"), *kind = json_text(change, "rule_decision");
    CLEANUP(string_free)
    char *place = string_format("%s:%lld", json_text(change, "file"), json_count(change, "line"));
    if (!json_count(change, "line"))
        return;
    if (*kind && strcmp(kind, "allow") != 0)
        buffer_printf(out, "%s ", kind);
    if (!slice_ends_with(slice_of(place), slice_of(name)))
        buffer_printf(out, "%s, ", name);
    buffer_add_string(out, place);
    if (strcmp(json_text(change, "in"), "old") == 0)
        buffer_add_string(out, " of the old policy");
    if (*json_text(change, "allowed_by") && strcmp(kind, "allow") != 0)
        buffer_printf(out, ", over rule %s", json_text(change, "allowed_by"));
}

void diff_add_profiles(struct buffer *out, const json_t *diff, const json_t *change)
{
    const json_t *profiles = json_object_get(change, "profiles");
    if ((long long)json_array_size(profiles) != json_count(diff, "profiles") &&
        strcmp(json_text(change, "dimension"), "profile") != 0)
        add_names(out, profiles);
}

const char *const diff_lists[] = {"hosts", "paths", "addresses", "countries", "networks", NULL};

const json_t *diff_cut_list(const json_t *change, const char *name)
{
    const json_t *list = json_object_get(change, name);
    return json_array_size(list) > SUMMARY_LIST_MAX ? list : NULL;
}

void diff_add_example(struct buffer *out, const json_t *example)
{
    const char *method = json_text(example, "method"), *url = json_text(example, "url");
    if (*method && strncmp(url, "tcp:", 4) != 0)
        buffer_printf(out, "%s ", method);
    buffer_add_string(out, url);
    if (*json_text(example, "address"))
        buffer_printf(out, " at %s", json_text(example, "address"));
    if (*json_text(example, "country"))
        buffer_printf(out, " in %s", json_text(example, "country"));
    if (json_count(example, "asn"))
        buffer_printf(out, " in AS%lld", json_count(example, "asn"));
    if (*json_text(example, "at"))
        buffer_printf(out, " on %s", json_text(example, "at"));
}

static void add_outcome(struct buffer *out, const json_t *outcome)
{
    const char *decision = json_text(outcome, "decision");
    if (strcmp(decision, "deny") == 0)
        buffer_add_string(out, "refused");
    else if (strcmp(decision, "ask") == 0)
        buffer_add_string(out, "needs approval");
    else
        buffer_add_string(out, json_is_true(json_object_get(outcome, "tunnel")) ? "tunnelled"
                                                                                : "allowed");
    if (*json_text(outcome, "secret"))
        buffer_printf(out, " with %s", json_text(outcome, "secret"));
}

void diff_add_outcomes(struct buffer *out, const json_t *change)
{
    add_outcome(out, json_object_get(change, "before"));
    buffer_add_string(out, " → ");
    add_outcome(out, json_object_get(change, "after"));
}

void diff_print_details(const json_t *diff, const json_t *change,
                        void (*print)(const char *label, struct buffer *text))
{
    SCOPED_BUFFER(text);
    const json_t *example = json_object_get(change, "example");
    bool is_of_setting = json_object_get(change, "limit") || json_object_get(change, "pause_on");
    diff_add_profiles(&text, diff, change);
    print("profile", &text);
    add_rule(&text, change);
    print(is_of_setting ? "set at" : "rule", &text);
    buffer_add_string(&text, json_text(change, "reason"));
    print("reason", &text);
    buffer_add_string(&text, json_text(change, "owner"));
    print("owner", &text);
    if (example) {
        diff_add_example(&text, example);
        buffer_add_string(&text, ": ");
        diff_add_outcomes(&text, change);
        print("example", &text);
    }
}

void diff_add_replay_count(struct buffer *out, const json_t *replay)
{
    long long changed = json_count(replay, "omitted"), skipped = json_count(replay, "skipped");
    size_t i;
    const json_t *change;
    json_array_foreach(json_object_get(replay, "changes"), i, change)
        changed += json_count(change, "count");
    buffer_printf(out, "%lld of %lld recorded requests would fare differently", changed,
                  json_count(replay, "requests"));
    if (json_count(replay, "omitted"))
        buffer_printf(out, ", of which %lld are not listed", json_count(replay, "omitted"));
    if (skipped)
        buffer_printf(out, "; %lld more could not be replayed", skipped);
    if (json_count(replay, "unplaced"))
        buffer_printf(out, ", %lld of them for want of --geo-db", json_count(replay, "unplaced"));
    buffer_add_char(out, '.');
}
