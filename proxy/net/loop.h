/*
 * The process's one event loop.
 *
 * All real work happens in tasks. Sockets, timers and look-ups only record what happened and post
 * the task of whoever owns them; the task then looks at their state. So no call ever runs its
 * caller's code, nothing is re-entered, and an object may be freed as soon as its task, timers and
 * watches are cancelled. A task must tolerate running when there is nothing for it to do.
 */
#pragma once

#include "common/clock.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <sys/queue.h>

MUST_USE bool loop_open(struct error *error);
void loop_run(void); /* until `loop_stop` */
void loop_stop(void);

struct task {
    void (*run)(struct task *);
    bool posted;
    TAILQ_ENTRY(task) link;
};

/* The task runs once, after the present one and before the loop next waits. NULL is ignored. */
void task_post(struct task *task);
void task_cancel(struct task *task);

/* Posts a task at a time on `clock_steady`. Moving that time later costs almost nothing. */
struct timer {
    struct event event;
    struct task *task;
    int64_t due, armed_for;
};

void timer_init(struct timer *timer, struct task *task);
void timer_set(struct timer *timer, int64_t due);
void timer_stop(struct timer *timer);

static inline void timer_set_in(struct timer *timer, int64_t delay)
{
    timer_set(timer, clock_steady() + delay);
}

static inline bool timer_is_set(const struct timer *timer)
{
    return timer->due != NEVER;
}

static inline bool timer_is_due(const struct timer *timer)
{
    return timer_is_set(timer) && clock_steady() >= timer->due;
}

/* While enabled, sets `ready` and posts a task on each turn that a descriptor is ready. */
struct watch {
    struct event event;
    struct task *task;
    bool enabled;
    bool ready;
};

/* `what` is EV_READ or EV_WRITE. A watch starts disabled, and is disabled before `fd` closes. */
void watch_init(struct watch *watch, int fd, short what, struct task *task);
void watch_enable(struct watch *watch, bool enabled);

/* Reads `ready` and clears it. */
static inline bool watch_take(struct watch *watch)
{
    bool ready = watch->ready;
    watch->ready = false;
    return ready;
}

/* Blocks the signals, which end with 0, and returns a signalfd for them or -1. */
MUST_USE int signals_open(const int *signals, struct error *error);

/* The next pending signal, or 0. `sender` becomes the user who sent it. */
int signals_take(int fd, uid_t *sender);
