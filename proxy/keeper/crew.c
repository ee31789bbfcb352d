/* Starts the workers, hears them, and replaces one that dies or stops listening. */
#include "common/wire.h"
#include "proxy/keeper/approvals.h"
#include "proxy/keeper/child.h"
#include "proxy/keeper/hearing.h"
#include "proxy/keeper/state.h"

#include <signal.h>
#include <sys/wait.h>

#define RESTART_INTERVAL 250

/* A worker that has not taken a change by then might still be serving under the old one. */
#define SYNC_TIME (10 * SECOND)

/* How often workers are asked to answer, so that one that hangs is found. */
#define HEARTBEAT (5 * SECOND)

/* A worker that has been silent for this much of that time does not count as serving. */
#define LATE_TIME (3 * SECOND)

/* What a worker gets beyond the drain's time, to record what it cut. */
#define EXIT_TIME (5 * SECOND)

struct member {
    pid_t pid; /* 0 while the place is empty */
    int64_t started;
    struct hearing hearing;
    struct task task;
    struct timer timer; /* with a worker, when to kill it; without, when to start the next */
};

static struct member *members;
static struct slots counters;
static uint64_t last_ticket, restarts;
static struct timer heartbeat;

#define MEMBERS_FOREACH(member)                                                             \
    for (struct member *member = members; member < members + keeper.settings->worker.count; \
         member++)

static struct counters *counters_of(const struct member *member)
{
    return slots_at(&counters, (size_t)(member - members));
}

static void tell(struct member *member, enum to_worker type, struct slice body, int fd)
{
    if (fd >= 0)
        channel_attach(&member->hearing.channel, fd);
    channel_send(&member->hearing.channel, type, body);
}

static void ask_to_sync(struct member *member)
{
    SCOPED_BUFFER(body);
    wire_put_number(&body, last_ticket, 8);
    tell(member, TELL_SYNC, buffer_slice(&body), -1);
    if (!timer_is_set(&member->timer))
        timer_set_in(&member->timer, SYNC_TIME);
}

/* The listeners come last, so a worker knows everything before it meets a client. */
static void brief(struct member *member)
{
    SCOPED_BUFFER(settings);
    BUFFER_PUSH(&settings, keeper.settings->worker);
    wire_put_number(&settings, (uint64_t)(member - members), 4);
    CLEANUP(string_free) char *source = rules_source();
    wire_put(&settings, slice_of(home_named_policy(keeper.settings->policy) ? source : ""));
    channel_attach(&member->hearing.channel, counters.fd);
    ledger_attach(&member->hearing.channel);
    channel_send(&member->hearing.channel, TELL_SETTINGS, buffer_slice(&settings));

    signer_brief(&member->hearing.channel);
    trust_brief(&member->hearing.channel);
    network_brief(&member->hearing.channel);
    rules_brief(&member->hearing.channel);
    auditor_brief(&member->hearing.channel);
    residents_brief(&member->hearing.channel);

    for (size_t i = 0; i < keeper.listener_count; i++)
        crew_tell_listener(&member->hearing.channel, &keeper.listeners[i], "");
}

static bool start_worker(struct member *member, struct error *error)
{
    member->started = clock_steady();
    member->pid = spawn_self(WORKER_COMMAND, &member->hearing.channel, &member->task, error);
    if (!member->pid)
        return false;
    hearing_begin(&member->hearing, last_ticket); /* it will serve nobody under an older state */
    timer_stop(&member->timer);
    brief(member);
    return true;
}

/* Returns what it has done wrong, or NULL. */
static const char *hear(struct member *member)
{
    uint64_t synced = member->hearing.synced;
    const char *offence = hearing_take(&member->hearing, last_ticket);
    if (member->hearing.synced == synced)
        return offence;
    if (!keeper.stopping)
        timer_set(&member->timer,
                  member->hearing.synced == last_ticket ? NEVER : clock_steady() + SYNC_TIME);
    keeper_note_progress();
    return offence;
}

static void kill_worker(struct member *member, const char *why)
{
    report("killing worker %d: %s", member->pid, why);
    kill(member->pid, SIGKILL);
    timer_stop(&member->timer);
}

static void attend(struct task *task)
{
    struct member *member = CONTAINER_OF(task, struct member, task);
    const char *offence = member->pid ? hear(member) : NULL;
    struct error error;
    if (!member->pid) {
        if (timer_is_due(&member->timer) && !start_worker(member, &error)) {
            report("%s", error.message);
            timer_set_in(&member->timer, SECOND);
        }
    } else if (offence) {
        kill_worker(member, offence);
    } else if (timer_is_due(&member->timer)) {
        kill_worker(member, "it has stopped answering");
    } else if (member->hearing.channel.broken && !timer_is_set(&member->timer)) {
        timer_set_in(&member->timer, EXIT_TIME);
    }
}

static void bury(struct member *member, int status)
{
    channel_read_remainder(&member->hearing.channel);
    hear(member);
    approvals_forget_worker(&member->hearing.channel);
    hearing_end(&member->hearing);
    timer_stop(&member->timer);
    ledger_forget_worker((size_t)(member - members));
    counters_of(member)->connections = 0;
    counters_of(member)->short_of_descriptors = false;

    struct error ending;
    if (WIFSIGNALED(status))
        error_set(&ending, "worker %d was ended by a signal (%s)", member->pid,
                  strsignal(WTERMSIG(status)));
    else
        error_set(&ending, "worker %d exited with status %d", member->pid, WEXITSTATUS(status));
    member->pid = 0;

    if (keeper.stopping) {
        if (status)
            report("%s", ending.message);
    } else if (!keeper.ready) {
        keeper.failure = ending;
    } else {
        report("%s; starting another", ending.message);
        restarts++;
        timer_set(&member->timer, member->started + RESTART_INTERVAL);
    }
    keeper_note_progress();
}

void crew_reap(void)
{
    MEMBERS_FOREACH(member) {
        int status;
        if (child_has_ended(member->pid, &status))
            bury(member, status);
    }
}

static void on_heartbeat(struct task *task)
{
    (void)task;
    crew_sync();
    timer_set_in(&heartbeat, HEARTBEAT);
}

bool crew_start(struct error *error)
{
    static struct task heartbeat_task = {.run = on_heartbeat};
    timer_init(&heartbeat, &heartbeat_task);
    timer_set_in(&heartbeat, HEARTBEAT);
    size_t count = keeper.settings->worker.count;
    if (!slots_make(&counters, "eclusa-counters", sizeof(struct counters), count, error) ||
        !slots_prepare(&counters, count - 1, error))
        return false;

    members = allocate(count * sizeof *members);
    MEMBERS_FOREACH(member) {
        member->task.run = attend;
        timer_init(&member->timer, &member->task);
        if (!start_worker(member, error))
            return false;
    }
    return true;
}

void crew_broadcast(enum to_worker type, struct slice body, int fd)
{
    if (!members)
        return;
    MEMBERS_FOREACH(member)
        if (member->pid)
            tell(member, type, body, fd);
}

void crew_tell(struct channel *worker, enum to_worker type, struct slice body)
{
    if (worker)
        channel_send(worker, type, body);
    else
        crew_broadcast(type, body, -1);
}

void crew_tell_listener(struct channel *worker, const struct listener *listener, const char *owner)
{
    SCOPED_BUFFER(body);
    wire_put_number(&body, listener->way, 1);
    buffer_add_string(&body, owner);
    if (worker)
        tell(CONTAINER_OF(worker, struct member, hearing.channel), TELL_LISTENER,
             buffer_slice(&body), listener->fd);
    else
        crew_broadcast(TELL_LISTENER, buffer_slice(&body), listener->fd);
}

uint64_t crew_sync(void)
{
    last_ticket++;
    MEMBERS_FOREACH(member)
        if (member->pid)
            ask_to_sync(member);
    return last_ticket;
}

bool crew_is_synced(uint64_t ticket)
{
    MEMBERS_FOREACH(member)
        if (member->pid && member->hearing.synced < ticket)
            return false;
    return true;
}

void crew_stop(bool at_once)
{
    crew_broadcast(at_once ? TELL_STOP : TELL_DRAIN, SLICE(""), -1);
    int64_t time = EXIT_TIME + (at_once ? 0 : keeper.settings->worker.timeouts.drain);
    MEMBERS_FOREACH(member)
        timer_set(&member->timer, member->pid ? clock_steady() + time : NEVER);
}

size_t crew_answering(void)
{
    size_t count = 0;
    MEMBERS_FOREACH(member)
        count += member->pid && !member->hearing.channel.broken &&
                 (keeper.stopping || member->timer.due - clock_steady() > SYNC_TIME - LATE_TIME);
    return count;
}

void crew_add_totals(struct totals *sum)
{
    MEMBERS_FOREACH(member)
        totals_add(sum, &counters_of(member)->totals);
}

void crew_count(struct crew_totals *totals)
{
    *totals = (struct crew_totals){.restarts = restarts};
    MEMBERS_FOREACH(member) {
        struct counters *own = counters_of(member);
        if (member->pid)
            totals->pids[totals->workers++] = member->pid;
        totals->connections += own->connections;
        totals->requests += own->requests;
        totals->refusals += own->refusals;
        totals->short_of_descriptors |= own->short_of_descriptors != 0;
        totals->short_of_locked_memory |= own->short_of_locked_memory != 0;
    }
}
