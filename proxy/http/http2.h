/*
 * HTTP/2 on a connection, by nghttp2, as a stream for each of many exchanges at once. The same
 * codec faces a client and an origin.
 *
 * A stream's peer gets credit only for the bytes that its user has taken, and the connection's own
 * credit is given at once. So one stream that stalls holds up no other.
 */
#pragma once

#include "proxy/http/stream.h"
#include "proxy/net/connection.h"

#define HTTP2_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define HTTP2_STREAMS_MAX 100
#define HTTP2_LINGER_TIME (5 * SECOND) /* for the rest of a request that has been answered */

/* A stream's window starts as the protocol's, and doubles while its user keeps up. */
#define HTTP2_WINDOW_FIRST ((size_t)65535)
#define HTTP2_WINDOW_MAX MIB
#define HTTP2_WINDOWS_EXTRA_MAX (128 * MIB) /* in the whole process */

/* Of frames that move no request forward. Those that do earn more. */
#define HTTP2_IDLE_FRAMES_BURST 1000
#define HTTP2_IDLE_FRAMES_PER_SECOND 100

struct http2;

/* It reads the connection from now on. `owner` is posted when a stream comes or goes, and at the
 * end. */
struct http2 *http2_new(struct connection *connection, enum peer_role peer, struct task *owner);

/* Facing a client: how long a request's head may take, once begun, before the session ends. */
void http2_set_head_patience(struct http2 *http2, int64_t patience);

/* Every stream has been released. It leaves the connection as it is. */
void http2_free(struct http2 *http2);

/* Lets the streams that have begun end, and takes no more. */
void http2_retire(struct http2 *http2);

/* The same, and writes out at once all that can be sent, since the connection is about to close. */
void http2_take_leave(struct http2 *http2);

bool http2_has_streams(const struct http2 *http2);

/* Whether no stream is left, and none can come. */
bool http2_is_over(const struct http2 *http2);

/* Facing a client: its next request, which starts with `*first`; or NULL. */
struct stream *http2_accept(struct http2 *http2, struct part *first);

/* Facing an origin: whether one more request could be sent at once, and a stream for it. */
bool http2_has_room(const struct http2 *http2);
struct stream *http2_open(struct http2 *http2);

/* A message that was sent whole still goes out. Any other is reset. */
void http2_release(struct stream *outside);
