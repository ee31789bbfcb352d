/* eclusa reload */
#include "cli/announce.h"
#include "cli/diff_print.h"
#include "cli/survey.h"

static bool wants_json;

/* Instances that had one policy have one diff. */
static void print_diffs(const json_t *replies)
{
    size_t i;
    const json_t *reply, *last = NULL;
    json_array_foreach(replies, i, reply) {
        const json_t *diff = json_object_get(reply, "diff");
        if (!diff || json_equal(diff, last))
            continue;
        if (json_array_size(replies) > 1)
            print_line("instance %lld:", json_count(reply, "pid"));
        diff_print_brief(diff);
        last = diff;
    }
}

static enum status reload(struct invocation *invocation)
{
    bool all_took;
    CLEANUP(json_decref_at)
    json_t *replies = tell_instances(invocation, ROUTE_RELOAD, NULL, &all_took);
    if (replies && wants_json)
        survey_print_json(&invocation->home, replies);
    else
        print_diffs(replies);
    if (!all_took)
        return STATUS_FAILED;
    return json_array_size(replies) ? STATUS_YES : STATUS_NO;
}

const struct command reload_command = {
    .name = "reload",
    .summary = "Have every running instance read its policy again",
    .description =
        "When it returns, the new policy is in force, and the tunnels and streams that it\n"
        "no longer allows are closed. A bad file leaves the old policy in force.\n"
        "Exits with 1 if nothing is running, and with 2 if an instance did not take it.",
    .example = "$EDITOR egress.yaml && eclusa reload",
    .options = (struct option[]){JSON_OPTION(&wants_json), {0}},
    .run = reload,
};
