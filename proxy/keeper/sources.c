/* Keeps the granted secrets that have sources fresh. Each fetch is a child's, so nothing waits. */
#include "common/file.h"
#include "common/json.h"
#include "proxy/keeper/child.h"
#include "proxy/keeper/outbox.h"
#include "proxy/keeper/state.h"

#include <sys/mman.h>
#include <unistd.h>

#define CHILDREN_MAX 8

/* How long a start, or the reply to a change, is held for a secret that has no value to give. */
#define SETTLE_TIME (5 * SECOND)

/* The schedule is by the wall clock, which jumps when a laptop wakes. */
#define CLOCK_POLL (2 * SECOND)

struct tended {
    char *name;
    struct renewal renewal;
    int64_t awaited_until;  /* on the steady clock; 0 once it has been tried */
    bool holds_readiness;   /* it was granted at the start, and has had no value since */
    pid_t child;            /* or 0 */
    struct renewal *answer; /* shared with the child */
    LIST_ENTRY(tended) link;
};

static LIST_HEAD(, tended) all;
static size_t children;
static struct timer timer;
static void tend(struct task *task);
static struct task tend_task = {.run = tend};

/* NULL once it is no longer granted, or has another source. */
static const struct secret *secret_of(const struct tended *tended)
{
    const struct secret *secret = secrets_find(rules_granted_secrets(), slice_of(tended->name));
    return secret && secret->source.kind && secret->source.since == tended->renewal.source ? secret
                                                                                           : NULL;
}

/* What is missing is as safe as the place where it would be made. */
static bool is_safe(const char *path)
{
    const struct run_settings *run = keeper.settings->run;
    CLEANUP(string_free) char *parent = file_exists(path) ? NULL : path_parent(path);
    return parent ? is_safe(parent) : run->is_out_of_reach(run, path);
}

struct fetcher sources_fetcher(void)
{
    return (struct fetcher){courier_call, keeper.settings->run ? is_safe : NULL};
}

/*
 * It keeps our signals blocked and is never killed, not even when we stop: it may be holding the
 * only copy of a refresh token.
 */
static _Noreturn void run_child(struct tended *tended, const struct secret *secret)
{
    const struct fetcher fetcher = sources_fetcher();
    struct renewal renewal = tended->renewal;
    setsid();
    keeper_forget();
    child_close_descriptors();
    secret_renew(keeper.home->directory, &keeper.home->keyring, secret, &fetcher,
                 tended->awaited_until != 0, &renewal);
    *tended->answer = renewal;
    _exit(0);
}

static void start_child(struct tended *tended, const struct secret *secret)
{
    tended->renewal.stored = 0;
    tended->answer = child_share(sizeof *tended->answer);
    pid_t pid = tended->answer ? fork() : -1;
    if (pid == 0)
        run_child(tended, secret);
    if (pid > 0) {
        tended->child = pid;
        children++;
        return;
    }
    error_set_errno(&tended->renewal.failure, "cannot start a process");
    renewal_fail(&tended->renewal, secret);
    if (tended->answer)
        munmap(tended->answer, sizeof *tended->answer);
}

static bool has_ended(const struct source *source)
{
    return source->until && clock_wall() >= source->until;
}

static void tend(struct task *task)
{
    (void)task;
    int64_t now = clock_wall(), pause = CLOCK_POLL;
    for (struct tended *tended = LIST_FIRST(&all), *next; tended; tended = next) {
        next = LIST_NEXT(tended, link);
        const struct secret *secret = secret_of(tended);
        tended->holds_readiness &= secret && !secret_is_usable(secret, now);
        if (tended->child)
            continue;
        if (!secret || has_ended(&secret->source)) {
            LIST_REMOVE(tended, link);
            free(tended->name);
            free(tended);
        } else if (now < tended->renewal.next && now >= tended->renewal.tried) {
            pause = SMALLER(pause, tended->renewal.next - now);
        } else if (children < CHILDREN_MAX && !keeper.stopping) {
            start_child(tended, secret);
        }
    }
    if (!LIST_EMPTY(&all))
        timer_set_in(&timer, pause);
    keeper_note_progress();
}

static bool is_tended(const struct secret *secret)
{
    const struct tended *tended;
    LIST_FOREACH(tended, &all, link)
        if (secret_of(tended) == secret)
            return true;
    return false;
}

void sources_review(void)
{
    if (!timer.task)
        timer_init(&timer, &tend_task);
    SECRETS_FOREACH(secret, rules_granted_secrets()) {
        if (!secret->source.kind || has_ended(&secret->source) || is_tended(secret))
            continue;
        struct tended *tended = allocate(sizeof *tended);
        tended->name = slice_to_string(secret->name);
        tended->renewal.source = secret->source.since;
        tended->awaited_until = clock_steady() + SETTLE_TIME;
        tended->holds_readiness = !keeper.ready;
        LIST_INSERT_HEAD(&all, tended, link);
    }
    task_post(&tend_task);
}

/* A value that is overdue may have been revoked while nothing was running. */
static bool is_stale(const struct secret *secret)
{
    int64_t now = clock_wall();
    return !secret_is_usable(secret, now) ||
           (!secret->expires && now >= source_next_fetch(&secret->source, secret->updated, 0));
}

bool sources_are_settled(void)
{
    const struct tended *tended;
    LIST_FOREACH(tended, &all, link) {
        const struct secret *secret = secret_of(tended);
        if (secret && clock_steady() < tended->awaited_until && is_stale(secret))
            return false;
    }
    return true;
}

bool sources_have_answered(void)
{
    const struct tended *tended;
    LIST_FOREACH(tended, &all, link)
        if (tended->holds_readiness)
            return false;
    return true;
}

static void take_answer(struct tended *tended, int status)
{
    const struct secret *secret = secret_of(tended);
    struct renewal *renewal = &tended->renewal;
    bool was_failing = renewal->failures;
    if (status == 0) {
        *renewal = *tended->answer;
    } else if (secret) {
        error_set(&renewal->failure, "the process that asks it did not finish");
        renewal_fail(renewal, secret);
    }
    munmap(tended->answer, sizeof *tended->answer);
    tended->awaited_until = 0;

    /* A log that is elsewhere hears of a new value when the store is read. */
    struct admin_record record = {
        .action = "secret_refresh",
        .actor = getuid(),
        .secret = &(struct secret){.name = slice_of(tended->name), .version = renewal->stored},
    };
    if (renewal->stored && !auditor_is_elsewhere())
        auditor_add_admin(record);
    if (!secret || was_failing == (renewal->failures > 0))
        return;
    if (renewal->failures) {
        record.secret = secret;
        record.failure = renewal->failure.message;
        auditor_add_admin(record);
        alerts_add(&(struct alert){ALERT_SOURCE, NULL, tended->name, slice_of(record.failure), 1});
    }
    if (!keeper.settings->run) /* the terminal is its command's */
        report("the source of %s %s%s", tended->name, was_failing ? "works again" : "fails: ",
               was_failing ? "" : renewal->failure.message);
}

void sources_reap(void)
{
    size_t before = children;
    struct tended *tended;
    LIST_FOREACH(tended, &all, link) {
        int status;
        if (!child_has_ended(tended->child, &status))
            continue;
        tended->child = 0;
        children--;
        take_answer(tended, status);
    }
    if (children == before)
        return;
    rules_reload_secrets(getuid(), &(struct error){{0}}); /* another instance may have fetched */
    task_post(&tend_task);
}

json_t *sources_describe(json_t *problems, json_t *warnings)
{
    int64_t now = clock_wall();
    json_t *described = json_object();
    const struct tended *tended;
    LIST_FOREACH(tended, &all, link) {
        const struct secret *secret = secret_of(tended);
        const struct renewal *renewal = &tended->renewal;
        const char *failure = renewal->failures ? renewal->failure.message : NULL;
        if (!secret)
            continue;
        json_object_set_new(described, tended->name,
                            json_pack("{ss si so* so*}", "kind",
                                      source_kind_name(secret->source.kind), "failures",
                                      (int)renewal->failures, "next",
                                      renewal->next ? json_time(renewal->next) : NULL, "error",
                                      failure ? json_printable(failure) : NULL));
        if (!secret_is_usable(secret, now))
            status_remark(problems, "the secret %s is unavailable: %s", tended->name,
                          failure ? failure : "its source has not answered yet");
        else if (failure)
            status_remark(warnings, "the source of %s fails, so its last value serves: %s",
                          tended->name, failure);
    }
    SECRETS_FOREACH(secret, rules_granted_secrets())
        if (secret->source.kind ? has_ended(&secret->source) : !secret_is_usable(secret, now))
            status_remark(warnings, "the secret %.*s has expired", SLICE_ARGS(secret->name));
    return described;
}
