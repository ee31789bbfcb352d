#include "proxy/net/splice.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

static int pipe_ends[2] = {-1, -1};

static bool is_bare(const struct connection *connection)
{
    return connection && !connection->tls && !connection->carrier;
}

void splice_pair(struct connection *one, struct connection *other)
{
    if (!is_bare(one) || !is_bare(other))
        return;
    if (pipe_ends[0] < 0) {
        if (pipe2(pipe_ends, O_NONBLOCK | O_CLOEXEC) != 0)
            return;
        fcntl(pipe_ends[0], F_SETPIPE_SZ, (int)SPLICE_MAX); /* a smaller one is only slower */
    }
    one->partner = other;
    other->partner = one;
    one->splices = other->splices = true;
}

size_t splice_take(struct connection *source)
{
    if (!source->splices || !source->readable.ready || buffer_length(&source->input) ||
        connection_is_sending(source->partner))
        return 0;
    task_post(&source->service);
    ssize_t count = splice(source->fd, NULL, pipe_ends[1], NULL, SPLICE_MAX, SPLICE_F_NONBLOCK);
    if (count > 0) {
        watch_take(&source->readable);
        return (size_t)count;
    }
    /* Nothing can also mean urgent data, which only an ordinary read gets past. That will tell. */
    source->splices = false;
    if (count < 0 && errno != EAGAIN && errno != EINVAL && errno != ENOSYS && errno != EPERM) {
        source->socket_inflow = INFLOW_FAILED;
        source->failure = strerror(errno);
    }
    return 0;
}

/* Closed both ways, with no error left for a write to report. */
static bool is_dead(const struct connection *connection)
{
    struct pollfd state = {.fd = connection->fd};
    return poll(&state, 1, 0) > 0 && state.revents == POLLHUP;
}

void splice_give(struct connection *source, size_t taken, size_t allowed)
{
    struct connection *sink = source->partner;
    ssize_t count =
        allowed ? splice(pipe_ends[0], NULL, sink->fd, NULL, allowed, SPLICE_F_NONBLOCK) : 0;
    size_t sent = count > 0 ? (size_t)count : 0, left = taken - sent;
    /*
     * The kernel names a failure once, and a splice that has sent something keeps it to itself.
     * The next write finds only a broken pipe, and a read would take that for a clean end.
     */
    if (sent < allowed && (sent || errno != EPIPE) && is_dead(sink))
        sink->was_reset = true;
    if (!left)
        return;
    struct buffer *queue = connection_output(sink, false);
    if (read(pipe_ends[0], buffer_reserve(queue, left), left) != (ssize_t)left)
        abort(); /* or the rest would go to another tunnel */
    buffer_commit(queue, allowed - sent);
}
