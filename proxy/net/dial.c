#include "proxy/net/dial.h"

#include "proxy/net/socket.h"

#include <errno.h>
#include <stdlib.h>

struct attempt {
    struct address address;
    int fd;
    struct watch writable;
};

struct dial {
    struct task task, *owner;
    struct timer stagger;
    uint16_t port;
    size_t count, started, running;
    struct attempt *winner;
    int failure;
    struct attempt attempts[];
};

static void end_attempt(struct dial *dial, struct attempt *attempt, int failure)
{
    watch_enable(&attempt->writable, false);
    descriptor_close(&attempt->fd);
    dial->running--;
    /* That one family has no route says less than whatever befell the other. */
    if (!dial->failure || (failure != ENETUNREACH && failure != EADDRNOTAVAIL))
        dial->failure = failure;
}

static bool start_attempt(struct dial *dial)
{
    struct attempt *attempt = &dial->attempts[dial->started++];
    dial->running++;
    attempt->fd = socket_connect((struct endpoint){attempt->address, dial->port});
    if (attempt->fd < 0) {
        end_attempt(dial, attempt, errno);
        return false;
    }
    watch_init(&attempt->writable, attempt->fd, EV_WRITE, &dial->task);
    watch_enable(&attempt->writable, true);
    return true;
}

/* Two run at most. The older goes on, in case the path is only slow. */
static void make_room(struct dial *dial)
{
    for (size_t i = dial->started; dial->running > 1 && dial->started < dial->count && i-- > 0;)
        if (dial->attempts[i].fd >= 0)
            end_attempt(dial, &dial->attempts[i], ETIMEDOUT);
}

static void advance(struct task *task)
{
    struct dial *dial = CONTAINER_OF(task, struct dial, task);
    bool next_is_due = !dial->running || timer_is_due(&dial->stagger);

    for (size_t i = 0; i < dial->started && !dial->winner; i++) {
        struct attempt *attempt = &dial->attempts[i];
        if (!watch_take(&attempt->writable))
            continue;
        int failure = socket_error(attempt->fd);
        if (failure)
            end_attempt(dial, attempt, failure);
        else
            dial->winner = attempt;
        next_is_due = true;
    }

    if (!dial->winner && next_is_due) {
        make_room(dial);
        while (dial->started < dial->count && !start_attempt(dial))
            continue;
        timer_set(&dial->stagger,
                  dial->started < dial->count ? clock_steady() + DIAL_STAGGER : NEVER);
    }
    if (dial->winner || !dial->running)
        task_post(dial->owner);
}

struct dial *dial_start(const struct addresses *addresses, uint16_t port, struct task *owner)
{
    struct dial *dial = allocate(sizeof *dial + addresses->count * sizeof(struct attempt));
    dial->task.run = advance;
    dial->owner = owner;
    dial->port = port;
    dial->count = addresses->count;
    for (size_t i = 0; i < dial->count; i++)
        dial->attempts[i] = (struct attempt){.address = addresses->items[i], .fd = -1};
    timer_init(&dial->stagger, &dial->task);
    task_post(&dial->task);
    return dial;
}

int dial_take(struct dial *dial, struct address *address)
{
    if (!dial->winner) {
        errno = dial->running || dial->started < dial->count ? EINPROGRESS : dial->failure;
        return -1;
    }
    watch_enable(&dial->winner->writable, false);
    *address = dial->winner->address;
    return descriptor_take(&dial->winner->fd);
}

void dial_free(struct dial *dial)
{
    if (!dial)
        return;
    for (size_t i = 0; i < dial->started; i++) {
        watch_enable(&dial->attempts[i].writable, false);
        descriptor_close(&dial->attempts[i].fd);
    }
    timer_stop(&dial->stagger);
    task_cancel(&dial->task);
    free(dial);
}
