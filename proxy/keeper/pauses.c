/*
 * The pauses that a policy's `pause_on` calls for. Each holds here at once. The clerk then does
 * what `sandbox pause` does, which stores it and tells the other instances.
 */
#include "proxy/keeper/instance.h"
#include "proxy/keeper/state.h"

#include <unistd.h>

struct pause {
    char *sandbox;
    struct errand errand;
    struct task task;
};

static size_t pending;
static struct error last_failure; /* empty if the last one was made whole */

static void finish(struct task *task)
{
    struct pause *pause = CONTAINER_OF(task, struct pause, task);
    CLEANUP(json_decref_at)
    json_t *reply = json_loads(buffer_string(&pause->errand.reply), 0, NULL);
    last_failure.message[0] = '\0';
    if (pause->errand.status != 200 && resident_sandbox(pause->sandbox)) {
        error_set(&last_failure,
                  "the policy paused %s here, but perhaps not elsewhere or for good: %s",
                  pause->sandbox, json_text(reply, "message"));
        report("%s", last_failure.message);
    }
    buffer_free(&pause->errand.reply);
    free(pause->sandbox);
    free(pause);
    pending--;
    keeper_note_progress();
}

void pause_for(enum alert_kind cause, const char *sandbox)
{
    const char *name = alert_kind_info(cause)->name;
    resident_set_paused(sandbox, true);
    auditor_add_admin((struct admin_record){
        .action = "sandbox_auto_pause",
        .actor = getuid(),
        .sandbox = sandbox,
        .policy = policy_digest(keeper.policy),
        .cause = name,
    });
    CLEANUP(string_free)
    char *detail = string_format("%s; to undo it: eclusa sandbox resume %s", name, sandbox);
    alerts_raise(ALERT_PAUSED, sandbox, detail);
    if (keeper.settings->run) /* its sandbox has no file, and no other instance serves it */
        return;

    report("the policy paused the sandbox %s on %s", sandbox, detail);
    CLEANUP(string_free) char *route = string_format(ROUTE_SANDBOXES "/%s/pause", sandbox);
    struct pause *pause = allocate(sizeof *pause);
    pause->sandbox = string_format("%s", sandbox);
    pause->task.run = finish;
    pause->errand.task = &pause->task;
    pending++;
    errand_start(&pause->errand, getuid(), SLICE("POST"), slice_of(route), SLICE(""));
}

bool pauses_are_pending(void)
{
    return pending;
}

void pauses_describe_failure(json_t *warnings)
{
    if (last_failure.message[0])
        status_remark(warnings, "%s", last_failure.message);
}
