/* Opens the --metrics listener, keeps a monitor running on it, and answers that one's questions. */
#include "common/wire.h"
#include "proxy/keeper/child.h"
#include "proxy/keeper/hearing.h"
#include "proxy/keeper/state.h"
#include "proxy/worker/monitor.h"

#include <signal.h>

#define RESTART_INTERVAL SECOND

/* However many clients the monitor has, the keeper works for them no more often than this. */
#define ANSWER_INTERVAL 20

static struct listener listener = {.fd = -1};

static pid_t monitor;
static int64_t started, next_answer;
static bool asked;
static struct channel channel;
static struct timer timer; /* with a monitor, when to answer; without, when to start one */
static void attend(struct task *task);
static struct task attend_task = {.run = attend};

bool watchpost_open(struct error *error)
{
    const char *text = keeper.settings->metrics;
    if (!text)
        return true;
    if (!socket_parse_endpoint(slice_of(text), &listener.endpoint, error))
        return fail_within(error, "--metrics");
    return listener_open_metrics(&listener, text, error);
}

const struct endpoint *watchpost_endpoint(void)
{
    return listener.fd >= 0 ? &listener.endpoint : NULL;
}

static bool start_monitor(struct error *error)
{
    started = clock_steady();
    asked = false;
    monitor = spawn_self(MONITOR_COMMAND, &channel, &attend_task, error);
    if (!monitor)
        return false;
    channel_attach(&channel, listener.fd);
    channel_send(&channel, MONITOR_LISTENER, SLICE(""));
    return true;
}

bool watchpost_start(struct error *error)
{
    timer_init(&timer, &attend_task);
    return listener.fd < 0 || start_monitor(error);
}

static void answer(void)
{
    static bool (*const writers[PAGE_COUNT])(struct buffer *) = {
        [PAGE_METRICS] = metrics_write,
        [PAGE_HEALTH] = health_write,
        [PAGE_READINESS] = readiness_write,
    };
    SCOPED_BUFFER(body);
    for (enum monitor_page page = 0; page < PAGE_COUNT; page++) {
        SCOPED_BUFFER(text);
        wire_put_number(&body, writers[page](&text) ? 200 : 503, 2);
        wire_put(&body, buffer_slice(&text));
    }
    channel_send(&channel, MONITOR_ANSWER, buffer_slice(&body));
    asked = false;
    next_answer = clock_steady() + ANSWER_INTERVAL;
}

static void attend(struct task *task)
{
    (void)task;
    struct error error;
    if (!monitor) {
        if (timer_is_due(&timer) && !start_monitor(&error)) {
            report("%s", error.message);
            timer_set_in(&timer, RESTART_INTERVAL);
        }
        return;
    }
    if (!hearing_take_question(&channel, &asked))
        kill(monitor, SIGKILL);
    else if (asked && clock_steady() < next_answer)
        timer_set(&timer, next_answer);
    else if (asked)
        answer();
}

void watchpost_reap(void)
{
    if (!child_has_ended(monitor, NULL))
        return;
    report("the process that serves --metrics has ended; starting another");
    monitor = 0;
    channel_close(&channel);
    timer_set(&timer, started + RESTART_INTERVAL);
}

/* The address is free again by the time that the keeper has gone. */
void watchpost_close(void)
{
    child_kill_and_reap(monitor);
    listener_leave(&listener);
}
