#include "proxy/net/channel.h"

#include "common/wire.h"
#include "proxy/net/socket.h"

#include <errno.h>
#include <fcntl.h>

#define READ_SIZE (64 * KIB)

static int pop_descriptor(struct buffer *queue)
{
    int fd = -1;
    if (buffer_length(queue))
        memcpy(&fd, buffer_slice(queue).data, sizeof fd);
    buffer_consume(queue, sizeof fd);
    return fd;
}

static void close_descriptors(struct buffer *queue)
{
    for (int fd; (fd = pop_descriptor(queue)) >= 0;)
        descriptor_close(&fd);
    buffer_free(queue);
}

static void set_broken(struct channel *channel)
{
    channel->broken = true;
    watch_enable(&channel->readable, false);
    task_post(channel->owner);
}

static bool read_some(struct channel *channel)
{
    int passed = -1;
    ssize_t count = socket_receive_with(channel->fd, buffer_reserve(&channel->input, READ_SIZE),
                                        READ_SIZE, channel->takes_descriptors ? &passed : NULL);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (count <= 0) {
        channel->abused |= count < 0 && errno == EMFILE && !channel->takes_descriptors;
        set_broken(channel);
        return false;
    }
    if (passed >= 0)
        BUFFER_PUSH(&channel->received_fds, passed);
    buffer_commit(&channel->input, (size_t)count);
    task_post(channel->owner);
    return true;
}

/* A descriptor rides on a byte of its own, so it never arrives after its message does. */
static ssize_t write_some(struct channel *channel)
{
    struct slice output = buffer_slice(&channel->output);
    if (!buffer_length(&channel->unsent_fds))
        return send(channel->fd, output.data, output.length, MSG_NOSIGNAL);

    int passed;
    memcpy(&passed, buffer_slice(&channel->unsent_fds).data, sizeof passed);
    ssize_t count = socket_send_with(channel->fd, slice_first(output, 1), passed);
    if (count > 0) {
        int sent = pop_descriptor(&channel->unsent_fds);
        descriptor_close(&sent);
    }
    return count;
}

static void service(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, service);
    if (watch_take(&channel->readable))
        read_some(channel);
    if (!buffer_length(&channel->input))
        buffer_free(&channel->input);

    while (channel_backlog(channel) && !channel->broken) {
        ssize_t count = write_some(channel);
        if (count < 0 && errno != EAGAIN && errno != EINTR)
            set_broken(channel);
        if (count <= 0)
            break;
        buffer_consume(&channel->output, (size_t)count);
    }
    if (channel->broken || !channel_backlog(channel))
        buffer_free(&channel->output);
    watch_enable(&channel->writable, channel_backlog(channel) > 0);
}

void channel_open(struct channel *channel, int fd, bool takes_descriptors, struct task *owner)
{
    *channel = (struct channel){
        .message_max = CHANNEL_MESSAGE_MAX,
        .fd = fd,
        .owner = owner,
        .service.run = service,
        .input.secret = true,
        .output.secret = true,
        .takes_descriptors = takes_descriptors,
    };
    watch_init(&channel->readable, fd, EV_READ, &channel->service);
    watch_init(&channel->writable, fd, EV_WRITE, &channel->service);
    watch_enable(&channel->readable, true);
}

void channel_close(struct channel *channel)
{
    watch_enable(&channel->readable, false);
    watch_enable(&channel->writable, false);
    task_cancel(&channel->service);
    descriptor_close(&channel->fd);
    buffer_free(&channel->input);
    buffer_free(&channel->output);
    close_descriptors(&channel->received_fds);
    close_descriptors(&channel->unsent_fds);
    channel->broken = true;
    channel->abused = false;
}

void channel_send(struct channel *channel, unsigned type, struct slice body)
{
    if (channel->broken)
        return;
    wire_put_number(&channel->output, type, 1);
    wire_put(&channel->output, body);
    task_post(&channel->service);
}

void channel_attach(struct channel *channel, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0) {
        BUFFER_PUSH(&channel->unsent_fds, copy);
        return;
    }
    shutdown(channel->fd, SHUT_WR); /* so that the peer does not carry on with what it had */
    set_broken(channel);
}

bool channel_receive(struct channel *channel, struct message *message)
{
    struct cursor cursor = {buffer_slice(&channel->input), false};
    message->type = (unsigned)cursor_number(&cursor, 1);
    size_t size = (size_t)cursor_number(&cursor, 4);
    if (size > channel->message_max) {
        channel->abused = true;
        buffer_free(&channel->input);
        set_broken(channel);
        return false;
    }
    message->body = cursor_bytes(&cursor, size);
    if (cursor.broken)
        return false;
    buffer_consume(&channel->input, buffer_length(&channel->input) - cursor.rest.length);
    task_post(&channel->service);
    return true;
}

void channel_hold(struct channel *channel, bool held)
{
    watch_enable(&channel->readable, !held && !channel->broken);
}

int channel_take_descriptor(struct channel *channel)
{
    return pop_descriptor(&channel->received_fds);
}

/* Whoever else may hold the peer's end can add nothing after the shutdown. */
void channel_read_remainder(struct channel *channel)
{
    shutdown(channel->fd, SHUT_RD);
    while (!channel->abused && read_some(channel))
        continue;
}
