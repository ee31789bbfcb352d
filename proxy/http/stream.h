/*
 * One side of one exchange, in no particular HTTP version: the client's or the origin's.
 *
 * A message is a head, any amount of data, and an end; a reply may have interim (1xx) heads before
 * its own. A tunnel, or a WebSocket after its 101, is a body each way that lasts until the
 * connection ends. The user of a stream pulls parts out of it and pushes parts into it. It is never
 * called back: its task is posted when there may be a part to receive, or room to send.
 */
#pragma once

#include "common/head.h"
#include "proxy/net/loop.h"

#define REQUEST_TIMEOUT 408 /* the status of a fault that is only slowness */
#define URI_TOO_LONG 414

enum peer_role {
    PEER_CLIENT,
    PEER_ORIGIN,
};

enum part_kind {
    PART_NONE, /* nothing for now */
    PART_HEAD,
    PART_DATA,
    PART_END,
    PART_SILENT,    /* after a request's end: the client has stopped sending, or has gone */
    PART_MALFORMED, /* the peer broke the protocol or a limit */
    PART_CUT,       /* the peer has gone before the message ended */
};

struct part {
    enum part_kind kind;
    struct head *head; /* PART_HEAD's, or PART_END's trailers or NULL; the receiver frees it */
    struct slice data; /* valid until the next part is received, or the task ends */
    bool unconfirmed;  /* PART_END: the connection ended, and TLS did not vouch for that */
    bool untouched;    /* PART_CUT: not one byte of the message had come */
    bool unprocessed;  /* PART_CUT: and the origin vouches that it did nothing with the request */
    bool wants_http1;  /* PART_CUT: because it came in HTTP/2 */
    unsigned status;   /* PART_MALFORMED: what a request like this is answered */
    const char *fault; /* PART_MALFORMED, PART_CUT: what happened; never the peer's own text */
};

enum room {
    ROOM_FREE,
    ROOM_FULL,
    ROOM_NEVER, /* the peer takes no more, though what it sent can still be received */
};

struct connection;

struct stream {
    const struct stream_methods *methods;
};

/* One that stands in front of another, which is being watched already, needs no `watch`. */
struct stream_methods {
    void (*watch)(struct stream *, struct task *);
    struct part (*receive)(struct stream *);
    enum room (*room)(const struct stream *);
    void (*send)(struct stream *, const struct part *);
    void (*release)(struct stream *, struct task *);
    struct connection *(*tunnel)(const struct stream *); /* optional */
};

/* Names the task to post from now on. */
static inline void stream_watch(struct stream *stream, struct task *task)
{
    stream->methods->watch(stream, task);
}

static inline struct part stream_receive(struct stream *stream)
{
    return stream->methods->receive(stream);
}

/* Back-pressure: receive from the other side only while this one has room. */
static inline enum room stream_room(const struct stream *stream)
{
    return stream->methods->room(stream);
}

/* Copies a head, data or an end, and frames it afresh. */
static inline void stream_send(struct stream *stream, const struct part *part)
{
    stream->methods->send(stream, part);
}

/* Ends the use of a client's stream. If that is its whole connection, `heir` has it again. */
static inline void stream_release(struct stream *stream, struct task *heir)
{
    stream->methods->release(stream, heir);
}

/* The connection, if a tunnel's bytes pass over it just as they are. Else NULL. */
static inline struct connection *stream_tunnel(const struct stream *stream)
{
    return stream->methods->tunnel ? stream->methods->tunnel(stream) : NULL;
}

/* Sends a whole reply of our own, with a head that has room for one more field. */
void stream_reply(struct stream *stream, struct head *head, struct slice body);
