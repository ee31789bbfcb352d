/* Keeps the audit log written. When it cannot be, or falls behind, the workers refuse requests. */
#include "common/file.h"
#include "proxy/keeper/record_check.h"
#include "proxy/keeper/state.h"

#include <unistd.h>

#define BUSY_RETRY 2
#define FAILED_RETRY 200
#define STALL_MAX (2 * SECOND)

static struct audit_log audit;
static struct task flush_task;
static struct timer retry_timer;
static int64_t last_progress;
static bool failing;
static struct error failure;
static uint64_t losses, recorded_losses;

static struct slice state_message(void)
{
    return failing ? SLICE("\0") : SLICE("\1");
}

static void set_failing(bool now_failing)
{
    if (failing == now_failing)
        return;
    failing = now_failing;
    if (failing)
        report("%s; refusing requests until that is mended", failure.message);
    else
        report("the audit log is being written again");
    crew_broadcast(TELL_AUDIT_STATE, state_message(), -1);
}

static void record_losses(void)
{
    if (losses == recorded_losses)
        return;
    audit_log_add_admin(&audit, (struct admin_record){.action = LOSS_ACTION,
                                                      .actor = getuid(),
                                                      .count = losses - recorded_losses});
    recorded_losses = losses;
    task_post(&flush_task);
}

static void flush(struct task *task)
{
    (void)task;
    size_t before = audit_log_backlog(&audit);
    enum audit_result result = audit_log_flush(&audit, &failure);
    if (audit_log_backlog(&audit) < before || !timer_is_set(&retry_timer))
        last_progress = clock_steady();

    if (result == AUDIT_BUSY && (audit_log_backlog(&audit) > AUDIT_BACKLOG_MAX ||
                                 clock_steady() - last_progress > STALL_MAX)) {
        error_set(&failure, "the audit log %s cannot keep up", audit.path);
        set_failing(true);
    } else if (result != AUDIT_BUSY) {
        set_failing(result == AUDIT_FAILED);
    }

    if (result == AUDIT_WRITTEN) {
        timer_stop(&retry_timer);
        record_losses();
    } else {
        timer_set_in(&retry_timer, result == AUDIT_BUSY ? BUSY_RETRY : FAILED_RETRY);
    }
}

bool auditor_open(struct error *error)
{
    const char *given = keeper.settings->audit;
    CLEANUP(string_free)
    char *path = !given                                ? home_file(keeper.home, AUDIT_FILE)
                 : strcmp(given, AUDIT_TO_STDOUT) == 0 ? string_format("%s", given)
                                                       : path_absolute(given);
    flush_task.run = flush;
    timer_init(&retry_timer, &flush_task);
    if (!audit_log_open(&audit, path, keeper.home, error))
        return false;
    return keeper.settings->run || rotation_settle(&keeper.settings->rotation, audit.regular,
                                                   auditor_is_elsewhere(), &audit.rotation, error);
}

void auditor_forget(void)
{
    chain_close(&audit.chain);
}

void auditor_brief(struct channel *worker)
{
    channel_send(worker, TELL_AUDIT_STATE, state_message());
}

static bool has_room_for(struct slice records)
{
    size_t reserve = records.length > SHORT_RECORD_MAX ? AUDIT_RESERVE : 0;
    return audit_log_backlog(&audit) + records.length + reserve <= AUDIT_QUEUE_MAX;
}

static bool enqueue(struct slice records)
{
    if (!audit_log_add(&audit, records))
        return false;
    feed_add(records);
    return true;
}

static bool enqueue_those_that_fit(struct slice rest)
{
    do {
        struct slice record = rest;
        if (!record_check(&rest))
            return false;
        record.length -= rest.length;
        if (has_room_for(record) && enqueue(record))
            continue;
        if (losses++ == recorded_losses)
            report("records are being lost, as no more can wait for the audit log");
    } while (rest.length);
    return true;
}

bool auditor_add(struct slice records)
{
    if (!failing) /* or else the timer brings the next try */
        task_post(&flush_task);
    return has_room_for(records) ? enqueue(records) : enqueue_those_that_fit(records);
}

uint64_t auditor_losses(void)
{
    return losses;
}

/* Written at once, so that it is there when the command that caused it returns. */
void auditor_add_admin(struct admin_record record)
{
    audit_log_add_admin(&audit, record);
    flush(NULL);
}

const char *auditor_path(void)
{
    return audit.path;
}

bool auditor_is_elsewhere(void)
{
    CLEANUP(string_free) char *home_log = home_file(keeper.home, AUDIT_FILE);
    return strcmp(audit.path, home_log) != 0;
}

const char *auditor_failure(void)
{
    return failing ? failure.message : NULL;
}

bool auditor_close(struct error *error)
{
    record_losses();
    bool finished = audit_log_finish(&audit, error);
    audit_log_close(&audit);
    return finished;
}
