/*
 * HTTP/1.1 on a connection, as a stream for one exchange after another. The same codec faces a
 * client, where it receives requests and sends replies, and an origin, where it does the reverse.
 */
#pragma once

#include "proxy/http/chunked.h"
#include "proxy/net/connection.h"

/* How far one direction's message has come. */
enum http1_phase {
    PHASE_HEAD,
    PHASE_SIZED, /* also for no body at all */
    PHASE_CHUNKED,
    PHASE_UNTIL_CLOSE,
    PHASE_DONE,
    PHASE_BROKEN,
};

struct http1 {
    struct stream stream;
    struct connection *connection; /* not owned */
    enum peer_role peer;
    enum http1_phase receiving, sending;
    uint64_t to_receive, to_send; /* in PHASE_SIZED */
    struct head_parser parser;
    struct chunked chunked;

    /* What the request means for its reply. */
    enum {
        REQUEST_ORDINARY,
        REQUEST_HEAD,
        REQUEST_CONNECT,
        REQUEST_WEBSOCKET,
    } request;
    bool touched; /* some of the peer's message has come */
    bool last;    /* the connection ends with this exchange */
};

/* Readies the codec for an exchange: the connection's first, or the next. */
void http1_start(struct http1 *http1, struct connection *connection, enum peer_role peer);

/* From now on the stream is the connection's bytes, each way until it ends. */
void http1_become_tunnel(struct http1 *http1);

/* Whether both messages were whole, and another exchange may follow. */
bool http1_can_continue(const struct http1 *http1);

/* Closes the connection in the way that tells the peer whether it got a whole message. */
void http1_close(struct http1 *http1);
