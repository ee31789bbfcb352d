/* eclusa policy learn */
#include "cli/policy.h"
#include "common/clock.h"
#include "policy/geo_db.h"
#include "policy/review/learn.h"

#include <stdio.h>

static struct strings geo_dbs;
static bool wants_json;

static enum status learn(struct invocation *invocation)
{
    struct error *error = &invocation->error;
    if (profile_given && !identifier_check(slice_of(profile_given), "profile", error))
        return STATUS_FAILED;
    CLEANUP(string_free) char *source = home_policy_source(&invocation->home, policy_given);
    CLEANUP(policy_release_at) struct policy *policy = policy_load(source, error);
    if (!policy)
        return STATUS_FAILED;

    CLEANUP(geo_dbs_close) struct geo_dbs dbs = {0};
    struct curriculum curriculum = {
        .logs = {invocation->operands, invocation->operand_count, &dbs},
        .policy = policy,
        .source = source,
        .profile = profile_given,
        .now = clock_wall(),
    };
    if (!geo_dbs_open(&dbs, geo_dbs.items, geo_dbs.count, &curriculum.logs.facts, error))
        return STATUS_FAILED;
    CLEANUP(json_decref_at) json_t *proposal = learn_from_traffic(&curriculum, error);
    if (!proposal)
        return STATUS_FAILED;

    const json_t *counts = json_object_get(proposal, "counts");
    if (json_count(counts, "unreadable"))
        report("%lld of the lines cannot be read as records, and were skipped",
               json_count(counts, "unreadable"));
    if (profile_given && !json_count(counts, "requests"))
        report("no recorded request has the profile %s", profile_given);
    if (wants_json) {
        print_json(proposal);
        return STATUS_YES;
    }
    SCOPED_BUFFER(text);
    learn_format(proposal, &text);
    fputs(buffer_string(&text), stdout);
    return STATUS_YES;
}

const struct command policy_learn_command = {
    .name = "learn",
    .summary = "Propose rules for the recorded requests that a policy does not allow",
    .operands = "AUDIT_FILE...",
    .operands_min = 1,
    .operands_max = SIZE_MAX,
    .description =
        "It prints a policy file for a person to review, and changes nothing. To turn a day\n"
        "on `open` into a whole list, learn against `locked-down`. \"-\" reads the standard input.",
    .example = "eclusa policy learn audit.jsonl --policy locked-down > learned.yaml",
    .options =
        (struct option[]){POLICY_OPTION("a file or a preset (default: what `serve` would use)"),
                          PROFILE_OPTION("only the requests that were made in this profile"),
                          GEO_DB_OPTION(&geo_dbs),
                          JSON_OPTION(&wants_json),
                          {0}},
    .as_root = POLICY_AS_ROOT,
    .run = learn,
};
