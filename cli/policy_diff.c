/* eclusa policy diff */
#include "cli/diff_print.h"
#include "cli/git_source.h"
#include "cli/policy.h"
#include "common/clock.h"
#include "common/file.h"
#include "policy/geo_db.h"
#include "policy/review/diff.h"
#include "policy/review/replay.h"
#include "policy/yaml.h"

enum format {
    FORMAT_TEXT,
    FORMAT_MARKDOWN,
    FORMAT_JSON
};
enum threshold {
    FAIL_ON_WIDENED,
    FAIL_ON_RISK,
    FAIL_NEVER
};

static struct choice format = {(const char *const[]){"text", "markdown", "json", NULL}};
static struct choice fail_on = {(const char *const[]){"widened", "risk", "never", NULL}};
static const char *audit_log, *usual_name;
static struct strings geo_dbs;
static int64_t now;
static bool wants_json;

/* git's difftool hands over copies, whose includes are not beside them. */
static struct policy *load_copy(const char *path, struct error *error)
{
    SCOPED_BUFFER(text);
    if (!file_read(path, YAML_SIZE_MAX, &text, error))
        return NULL;
    return policy_load_text(usual_name, buffer_slice(&text), error);
}

static struct policy *load_side(const char *word, struct error *error)
{
    if (names_git_revision(word))
        return load_git_revision(word, error);
    return usual_name ? load_copy(word, error) : policy_load(word, error);
}

/* In JSON a change stands once for each of its profiles. */
static void spread_over_profiles(json_t *diff)
{
    json_t *spread = allocated(json_array()), *change, *profile;
    size_t i, k;
    json_array_foreach(json_object_get(diff, "changes"), i, change) {
        json_array_foreach(json_object_get(change, "profiles"), k, profile) {
            json_t *copy = allocated(json_pack("{sOsOsO}", "kind", json_object_get(change, "kind"),
                                               "dimension", json_object_get(change, "dimension"),
                                               "profile", profile));
            json_object_update_missing(copy, change);
            json_object_del(copy, "profiles");
            json_object_del(copy, DIFF_RULE_INDEX);
            json_array_append_new(spread, copy);
        }
    }
    json_object_set_new(diff, "changes", spread);
    json_object_del(diff, "profiles");
}

static json_t *replay(const struct policy *old, const struct policy *fresh, struct error *error)
{
    CLEANUP(geo_dbs_close) struct geo_dbs dbs = {0};
    struct traffic_logs logs = {&audit_log, 1, &dbs};
    if (!geo_dbs_open(&dbs, geo_dbs.items, geo_dbs.count, &logs.facts, error))
        return NULL;
    return replay_traffic(&logs, old, fresh, now, error);
}

static enum status diff(struct invocation *invocation)
{
    struct error *error = &invocation->error;
    const char *old_name = invocation->operands[0], *new_name = invocation->operands[1];
    CLEANUP(policy_release_at) struct policy *old = load_side(old_name, error);
    CLEANUP(policy_release_at) struct policy *fresh = old ? load_side(new_name, error) : NULL;
    if (!fresh)
        return STATUS_FAILED;

    now = now ? now : clock_wall();
    CLEANUP(json_decref_at) json_t *found = diff_policies(old, fresh, now, EFFORT_FULL);
    json_set_text(found, "old", slice_of(usual_name ? usual_name : old_name));
    json_set_text(found, "new", slice_of(usual_name ? usual_name : new_name));
    if (audit_log && json_object_set_new(found, "replay", replay(old, fresh, error)) != 0)
        return STATUS_FAILED;

    struct diff_counts counts = diff_count(found);
    if (wants_json || format.chosen == FORMAT_JSON) {
        spread_over_profiles(found);
        print_json(found);
    } else if (format.chosen == FORMAT_MARKDOWN) {
        diff_print_markdown(found);
    } else {
        diff_print_text(found);
    }

    if (!json_is_true(json_object_get(found, "complete"))) {
        error_set(error, "these policies are too complex to settle; fewer wildcards that overlap "
                         "on one host would help");
        return STATUS_FAILED;
    }
    size_t offences = fail_on.chosen == FAIL_ON_WIDENED ? counts.widened
                      : fail_on.chosen == FAIL_ON_RISK  ? counts.risky
                                                        : 0;
    return offences ? STATUS_NO : STATUS_YES;
}

const struct command policy_diff_command = {
    .name = "diff",
    .summary = "Show what becomes reachable, and what no longer is",
    .operands = "OLD NEW",
    .operands_min = 2,
    .operands_max = 2,
    .description =
        "Each is a file, a preset, or git's REV:PATH. It compares what the policies let\n"
        "through, not their lines. Exits with 1 if anything widened, and with 2 if it\n"
        "cannot tell.",
    .example = "eclusa policy diff main:egress.yaml egress.yaml\n"
               "eclusa policy diff open tight.yaml --replay audit.jsonl --format markdown",
    .options =
        (struct option[]){
            {"format", "FORMAT", "text, markdown or json", take_choice, &format},
            JSON_OPTION(&wants_json),
            {"fail-on", "WHAT", "exit with 1 on: widened, risk or never", take_choice, &fail_on},
            {"replay", "FILE", "also show how this audit log's requests would fare", take_string,
             &audit_log},
            GEO_DB_OPTION(&geo_dbs),
            AT_OPTION(&now),
            {"as", "FILE", "read both as copies of this file, with its includes", take_string,
             &usual_name},
            {0},
        },
    .needs_no_home = true,
    .run = diff,
};
