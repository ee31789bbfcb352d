/*
 * Messages between two of our processes, over a Unix socket. A message is a type and some bytes,
 * and may bring a descriptor. They arrive whole and in order. Queued bytes are wiped after use.
 */
#pragma once

#include "proxy/net/loop.h"

#define CHANNEL_MESSAGE_MAX (64 * MIB)

struct channel {
    bool broken; /* the peer has gone, or broke the framing; what came before can still be read */
    bool abused; /* and that by a message over the limit, or by a descriptor that is not wanted */
    size_t message_max; /* of those that come; the owner may lower it */

    int fd;
    struct task *owner, service;
    struct watch readable, writable;
    struct buffer input, output;
    struct buffer received_fds, unsent_fds; /* of int */
    bool takes_descriptors;
};

struct message {
    unsigned type;
    struct slice body; /* valid until the running task ends */
};

/* Takes over a non-blocking socket, and posts `owner` when there is something to receive. */
void channel_open(struct channel *channel, int fd, bool takes_descriptors, struct task *owner);
void channel_close(struct channel *channel);

void channel_send(struct channel *channel, unsigned type, struct slice body);

/* Sends a copy of `fd` with the next message. If none can be made, the channel breaks. */
void channel_attach(struct channel *channel, int fd);

MUST_USE bool channel_receive(struct channel *channel, struct message *message);

/* While it is held, no more is read from the peer. */
void channel_hold(struct channel *channel, bool held);

/* The descriptor that came with the message just received, or -1. The caller closes it. */
int channel_take_descriptor(struct channel *channel);

/* Reads all that a peer who has ended left behind, without waiting for the loop. */
void channel_read_remainder(struct channel *channel);

static inline size_t channel_backlog(const struct channel *channel)
{
    return buffer_length(&channel->output);
}
