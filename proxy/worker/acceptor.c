#include "proxy/worker/acceptor.h"

#include "proxy/net/socket.h"
#include "proxy/worker/client.h"
#include "proxy/worker/nameserver.h"
#include "proxy/worker/upstream.h"
#include "proxy/worker/witness.h"
#include "proxy/worker/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>

#define ACCEPTS_PER_TURN 16
#define PAUSE 50
#define HEAD_START 2 /* that a worker with fewer clients is given */

struct acceptor {
    int fd;
    enum way way;
    struct tenant *owner;
    struct task task;
    struct watch readable;
    struct timer pause;
    LIST_ENTRY(acceptor) link, of_owner;
};

static LIST_HEAD(, acceptor) acceptors;
static size_t count;

/* The last quarter is for the origins of clients that are already in, and for DNS. */
static bool is_in_reserve(int fd)
{
    return (size_t)fd >= descriptor_limit() - descriptor_limit() / 4;
}

/* The kernel hands out the lowest free descriptor, so that one tells how many are in use. */
static bool has_descriptors(const struct acceptor *acceptor)
{
    CLEANUP(descriptor_close) int lowest = fcntl(acceptor->fd, F_DUPFD_CLOEXEC, 0);
    return lowest >= 0 && !is_in_reserve(lowest);
}

/* Into the place of one that was shed. Left free, that place would pass for room to spare. */
static int move_down(int fd)
{
    int lower = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (lower < 0)
        return fd;
    descriptor_close(&fd);
    return lower;
}

static void pause_for(struct acceptor *acceptor, int64_t time)
{
    watch_enable(&acceptor->readable, false);
    timer_set_in(&acceptor->pause, time);
}

/* Left to the kernel, whichever worker wakes first takes a whole burst of lasting connections. */
static bool has_more_than_its_share(void)
{
    uint64_t own = worker.counters->connections;
    for (size_t i = 0; i < worker.settings.count; i++) {
        const struct counters *other = slots_at(&worker.crew, i);
        if (other->connections + 1 + own / 16 < own)
            return true;
    }
    return false;
}

static void hold_back(struct acceptor *acceptor)
{
    static int64_t next_warning;
    if (clock_steady() >= next_warning) {
        report("short of descriptors, so new connections wait; raise the limit on open files");
        witness_overload();
        next_warning = clock_steady() + MINUTE;
    }
    worker.counters->short_of_descriptors = true;
    upstreams_close_idle();
    pause_for(acceptor, PAUSE);
}

/* To find that nobody waits, accept makes a whole socket and destroys it again. */
static bool has_client_waiting(const struct acceptor *acceptor)
{
    return poll(&(struct pollfd){.fd = acceptor->fd, .events = POLLIN}, 1, 0) != 0;
}

static void accept_clients(struct task *task)
{
    struct acceptor *acceptor = CONTAINER_OF(task, struct acceptor, task);
    bool has_waited = !acceptor->readable.enabled;
    if (has_waited) {
        if (!has_descriptors(acceptor) && !clients_shed_one()) {
            hold_back(acceptor);
            return;
        }
        worker.counters->short_of_descriptors = false;
        watch_enable(&acceptor->readable, true);
    }

    for (int i = 0; i < ACCEPTS_PER_TURN && (!i || has_client_waiting(acceptor)); i++) {
        /* What the others have left by then is taken, so a stuck worker holds up nobody. */
        if (!has_waited && has_more_than_its_share()) {
            pause_for(acceptor, HEAD_START);
            return;
        }
        struct sockaddr_storage peer = {0};
        socklen_t size = sizeof peer;
        int fd =
            accept4(acceptor->fd, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        bool is_short = fd >= 0 ? is_in_reserve(fd) : socket_lacked_resources(errno);
        bool made_room = is_short && clients_shed_one();
        if (fd >= 0)
            client_start(made_room ? move_down(fd) : fd, (struct sockaddr *)&peer, acceptor->way,
                         acceptor->owner);
        if (is_short && !made_room) {
            hold_back(acceptor);
            return;
        }
        if (fd < 0)
            return;
    }
}

static void answer_queries(struct task *task)
{
    struct acceptor *acceptor = CONTAINER_OF(task, struct acceptor, task);
    for (int i = 0; i < ACCEPTS_PER_TURN && nameserver_serve(acceptor->fd, acceptor->owner); i++)
        continue;
}

void acceptor_add(int fd, enum way way, struct tenant *owner)
{
    struct acceptor *acceptor = allocate(sizeof *acceptor);
    *acceptor = (struct acceptor){.fd = fd, .way = way, .owner = owner};
    acceptor->task.run = way == WAY_DNS_DATAGRAMS ? answer_queries : accept_clients;
    watch_init(&acceptor->readable, fd, EV_READ, &acceptor->task);
    watch_enable(&acceptor->readable, true);
    timer_init(&acceptor->pause, &acceptor->task);
    LIST_INSERT_HEAD(&acceptors, acceptor, link);
    if (owner)
        LIST_INSERT_HEAD(&owner->acceptors, acceptor, of_owner);
    count++;
}

size_t acceptor_count(void)
{
    return count;
}

static void close_acceptor(struct acceptor *acceptor)
{
    LIST_REMOVE(acceptor, link);
    if (acceptor->owner)
        LIST_REMOVE(acceptor, of_owner);
    watch_enable(&acceptor->readable, false);
    timer_stop(&acceptor->pause);
    task_cancel(&acceptor->task);
    descriptor_close(&acceptor->fd);
    free(acceptor);
    count--;
}

void acceptors_close_own(struct tenant *owner)
{
    for (struct acceptor *acceptor = LIST_FIRST(&owner->acceptors), *next; acceptor;
         acceptor = next) {
        next = LIST_NEXT(acceptor, of_owner);
        close_acceptor(acceptor);
    }
}

void acceptors_close(void)
{
    for (struct acceptor *acceptor = LIST_FIRST(&acceptors), *next; acceptor; acceptor = next) {
        next = LIST_NEXT(acceptor, link);
        close_acceptor(acceptor);
    }
}
