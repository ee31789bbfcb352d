/*
 * A stream socket, in the clear or under TLS, with a bounded queue each way.
 *
 * The connection reads ahead by itself and posts its owner's task when there is news. What the
 * owner writes goes out when the owner's task ends, in as few records and system calls as it can.
 * The two directions end separately, and an end is told apart from a failure.
 */
#pragma once

#include "proxy/net/loop.h"

#include <openssl/ssl.h>

/* Reading pauses at this much input, and writers should pause at this much output. */
#define CONNECTION_QUEUE_MAX (64 * KIB)

/* What follows the bytes in `input`. */
enum inflow {
    INFLOW_OPEN,
    INFLOW_ENDED,       /* a FIN, or under TLS a close_notify */
    INFLOW_UNCONFIRMED, /* under TLS, a FIN alone: anyone on the path could have sent it */
    INFLOW_FAILED,
};

enum outflow {
    OUTFLOW_OPEN,
    OUTFLOW_ENDING, /* the FIN follows what is queued */
    OUTFLOW_ENDED,
    OUTFLOW_FAILED, /* whatever is written is dropped; input may still be there to read */
};

enum closing {
    CLOSE_NOT_YET,
    CLOSE_CLEANLY,   /* send what is queued, and end */
    CLOSE_LINGERING, /* and then wait for the peer's end, lest its unread bytes cause a reset */
    CLOSE_CUT,       /* send what is queued, and reset: the peer must not take it for whole */
    CLOSE_AT_ONCE,   /* drop what is queued, and reset */
};

struct connection {
    struct task *owner;
    struct buffer input;
    enum inflow inflow;
    enum outflow outflow;
    bool handshaking;
    SSL *tls;

    /* The rest is private. */
    int fd;
    const char *failure;
    SSL *carrier;            /* TLS with a proxy, beneath all else */
    struct buffer early;     /* ciphertext that was read before TLS began */
    struct buffer plaintext; /* written, and not yet encrypted */
    struct buffer unsent;
    enum inflow socket_inflow;
    bool tls_has_more; /* OpenSSL may hold bytes that the socket will not announce */
    bool was_reset;
    enum closing closing;
    int64_t closed_at;
    struct task service;
    struct watch readable, writable;
    struct timer patience;
    struct connection **place;
    struct task *follower;
    struct connection *partner; /* see splice.h */
    bool splices;               /* to it, in place of reading */
};

/* Takes over a socket from socket.h, or one accepted from it. */
struct connection *connection_new(int fd, struct task *owner);

/* Takes over `tls` and starts its handshake, with any unconsumed input as the first bytes. */
void connection_start_tls(struct connection *connection, SSL *tls);

/*
 * Makes the TLS that has been set up a part of the socket, as it is only with a proxy on the way.
 * The connection is then as if in the clear, and can start TLS again.
 */
void connection_sink_tls(struct connection *connection);

/* The consumed bytes stay readable until the running task ends. */
void connection_consume(struct connection *connection, size_t size);

/* The buffer to append to, during the running task. If `secret`, it is wiped after use. */
struct buffer *connection_output(struct connection *connection, bool secret);

/* As appending to that, but what fills a TLS record is encrypted without a copy. */
void connection_write(struct connection *connection, struct slice data);

bool connection_is_full(const struct connection *connection);
bool connection_is_sending(const struct connection *connection);

/* Ends the output only. Under TLS, `confirmed` says whether a close_notify comes first. */
void connection_end(struct connection *connection, bool confirmed);

/* Whether nothing waits to be read: as of this turn of the loop, or with `ask_kernel` as of now. */
bool connection_is_quiet(const struct connection *connection, bool ask_kernel);

/* Whether the kernel knows that the peer has closed, whatever is still to be read before that. */
bool connection_has_ended(const struct connection *connection);

/* Whether the peer can tell CLOSE_CUT from a clean end. A bare Unix socket has no reset. */
bool connection_can_show_cut(const struct connection *connection);

/* Why the input ended or something failed, in a string that lives for ever. */
const char *connection_failure(const struct connection *connection);

/* When the connection is freed, `*place` becomes NULL and the task is posted. */
void connection_follow(struct connection **place, struct task *task);

/*
 * Gives the connection up. It frees itself, once it has sent what it should. One that is followed
 * can be closed again, with CLOSE_AT_ONCE.
 */
void connection_close(struct connection *connection, enum closing how);

/* How long a closed connection waits for a peer that takes none of its last bytes. */
void connections_set_patience(int64_t patience);

/* How many closed connections are still sending or lingering. */
size_t connections_closing(void);
