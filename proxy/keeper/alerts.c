/* Gathers alerts, and has a child deliver them to each destination until it succeeds. */
#include "common/file.h"
#include "proxy/keeper/child.h"
#include "proxy/keeper/outbox.h"
#include "proxy/keeper/state.h"
#include "secrets/proxy_password.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#define GATHER_TIME 300 /* for what belongs together to arrive */
#define SPACING SECOND  /* between messages, as Slack asks; and the first back-off */
#define BACK_OFF_MAX (5 * MINUTE)
#define FLUSH_TIME (5 * SECOND)

struct destination {
    const char *name;
    bool (*deliver)(struct slice message, struct error *error);
    struct outbox outbox;
    int64_t not_before;
    uint32_t failures; /* in a row */
    struct error failure;
    enum test_state {
        TEST_NONE,
        TEST_WAITING,
        TEST_SENDING,
        TEST_DELIVERED,
        TEST_FAILED,
    } test; /* of the newest */

    pid_t child;         /* or 0 */
    struct error *words; /* shared with the child */
    bool had_last_try;
    struct task task;
    struct timer timer;
};

static struct destination destinations[2];
static size_t destination_count;
static struct alert_counts counts;
static struct timer flush_timer; /* set once the instance has stopped serving */

#define DESTINATIONS_FOREACH(each) \
    for (struct destination *each = destinations; each < destinations + destination_count; each++)

/* The way to a webhook may need the upstream proxy's password, and nothing else of the store. */
static void forget_secrets(void)
{
    CLEANUP(secrets_clear) struct secrets needed = {0};
    const struct secret *password =
        proxy_password_find(&keeper.store, &keeper.settings->worker.parent.at.host);
    if (password)
        secrets_copy(&needed, password);
    rules_forget_secrets();
    secrets_assign(&keeper.store, &needed);
}

static _Noreturn void run_child(struct destination *destination, const json_t *message)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    keeper_forget();
    keyring_wipe(&keeper.home->keyring);
    forget_secrets();
    child_close_descriptors();
    struct slice text = slice_of(allocated(json_dumps(message, JSON_COMPACT)));
    _exit(destination->deliver(text, destination->words) ? 0 : 1);
}

static void settle(struct destination *destination, bool delivered)
{
    bool was_failing = destination->failures;
    int64_t now = clock_steady();
    if (delivered) {
        outbox_confirm(&destination->outbox, now + keeper.settings->alerts.interval);
        destination->failures = 0;
        destination->not_before = now + SPACING;
        counts.deliveries++;
    } else {
        outbox_put_back(&destination->outbox);
        destination->failure = *destination->words;
        int64_t back_off = SPACING << SMALLER(destination->failures, 16);
        destination->not_before = now + SMALLER(back_off, BACK_OFF_MAX);
        destination->failures++;
        counts.failures++;
    }
    if (destination->test == TEST_SENDING)
        destination->test = delivered ? TEST_DELIVERED : TEST_FAILED;
    if (destination->test == TEST_WAITING)
        destination->not_before = now;

    if (was_failing == delivered && !keeper.settings->run) /* the terminal is its command's */
        report("the alert %s %s%s", destination->name, delivered ? "works again" : "fails: ",
               delivered ? "" : destination->failure.message);
    task_post(&destination->task);
    keeper_note_progress();
}

static void start_child(struct destination *destination, int64_t now)
{
    struct utsname machine = {0};
    uname(&machine);
    CLEANUP(json_decref_at)
    json_t *message = outbox_take(&destination->outbox, now, machine.nodename);
    if (destination->test == TEST_WAITING)
        destination->test = TEST_SENDING;
    error_set(destination->words, "the process that sends them did not finish");
    pid_t pid = fork();
    if (pid == 0)
        run_child(destination, message);
    destination->child = LARGER(pid, 0);
    if (pid < 0) {
        error_set_errno(destination->words, "cannot start a process");
        settle(destination, false);
    }
}

/* At the end, all that is left gets one more try at once. */
static void attend(struct task *task)
{
    struct destination *destination = CONTAINER_OF(task, struct destination, task);
    int64_t due = outbox_next_due(&destination->outbox), now = clock_steady();
    if (destination->child || destination->had_last_try || due == NEVER)
        return;
    due = LARGER(due, destination->not_before);
    destination->had_last_try = timer_is_set(&flush_timer);
    if (destination->had_last_try || now >= due)
        start_child(destination, destination->had_last_try ? NEVER : now);
    else
        timer_set(&destination->timer, due);
}

void alerts_reap(void)
{
    DESTINATIONS_FOREACH(each) {
        int status;
        if (!child_has_ended(each->child, &status))
            continue;
        each->child = 0;
        settle(each, status == 0);
    }
}

void alerts_add(const struct alert *alert)
{
    int64_t now = clock_steady();
    counts.raised[alert->kind] += alert->count;
    DESTINATIONS_FOREACH(each) {
        if (outbox_next_due(&each->outbox) > now)
            each->not_before = LARGER(each->not_before, now + GATHER_TIME);
        outbox_add(&each->outbox, *alert, now);
        task_post(&each->task);
    }
}

void alerts_raise(enum alert_kind kind, const char *sandbox, const char *detail)
{
    alerts_add(&(struct alert){kind, sandbox, NULL, slice_of(detail ? detail : ""), 1});
}

void alerts_test(void)
{
    alerts_raise(ALERT_TEST, NULL, "eclusa alert test");
    DESTINATIONS_FOREACH(each) {
        each->test = TEST_WAITING;
        each->not_before = 0;
    }
}

static bool add_destination(const char *name, bool (*deliver)(struct slice, struct error *),
                            struct error *error)
{
    struct error *shared = child_share(sizeof *shared);
    if (!shared)
        return fail_errno(error, "cannot make room for alerts");
    struct destination *added = &destinations[destination_count++];
    *added = (struct destination){name, deliver, .words = shared, .task.run = attend};
    timer_init(&added->timer, &added->task);
    return true;
}

/* The file is locked now, but an earlier command may have put it there to be found. */
static bool check_program(const struct alert_settings *settings, struct error *error)
{
    const struct fetcher fetcher = sources_fetcher();
    const char *program = buffer_slice(&settings->command).data;
    CLEANUP(string_free) char *directory = settings->searched ? path_parent(program) : NULL;
    return !directory || !fetcher.is_safe || fetcher.is_safe(directory) ||
           fail(error,
                "--alert-command: the PATH leads to %s, where the command can write; give the "
                "path of the program that you mean",
                program);
}

static void on_flush_timer(struct task *task)
{
    (void)task;
    keeper_note_progress();
}

bool alerts_open(struct error *error)
{
    static struct task task = {.run = on_flush_timer};
    const struct alert_settings *settings = &keeper.settings->alerts;
    timer_init(&flush_timer, &task);
    return check_program(settings, error) && alert_guards_publish(settings, keeper.home, error) &&
           (!buffer_length(&settings->webhook) ||
            add_destination("webhook", messenger_post, error)) &&
           (!buffer_length(&settings->command) || add_destination("command", messenger_run, error));
}

bool alerts_flush(void)
{
    bool done = !pauses_are_pending();
    if (!timer_is_set(&flush_timer))
        timer_set_in(&flush_timer, FLUSH_TIME);
    DESTINATIONS_FOREACH(each) {
        task_post(&each->task);
        done &= !each->child && (each->had_last_try || !outbox_count(&each->outbox));
    }
    return done || timer_is_due(&flush_timer);
}

void alerts_close(void)
{
    DESTINATIONS_FOREACH(each) {
        unsigned long long lost = outbox_count(&each->outbox);
        child_kill_and_reap(each->child);
        if (lost)
            report("the alert %s was not told of %llu event%s: %s", each->name, lost,
                   lost == 1 ? "" : "s",
                   each->child || !each->failures ? "there was no more time"
                                                  : each->failure.message);
        outbox_free(&each->outbox);
    }
    alert_guards_withdraw();
}

const struct alert_counts *alerts_counts(void)
{
    return &counts;
}

json_t *alerts_describe(json_t *warnings)
{
    static const char *const tests[] = {
        [TEST_WAITING] = "pending",
        [TEST_SENDING] = "pending",
        [TEST_DELIVERED] = "delivered",
        [TEST_FAILED] = "failed",
    };
    json_t *described = json_array();
    DESTINATIONS_FOREACH(each) {
        const char *failure = each->failures ? each->failure.message : NULL;
        json_array_append_new(described,
                              json_pack("{ss sI si so* ss*}", "destination", each->name, "waiting",
                                        (json_int_t)outbox_count(&each->outbox), "failures",
                                        (int)each->failures, "error",
                                        failure ? json_printable(failure) : NULL, "test",
                                        tests[each->test]));
        if (failure)
            status_remark(warnings, "the alert %s fails: %s", each->name, failure);
    }
    pauses_describe_failure(warnings);
    return described;
}
