/*
 * The inside of the codec, for http2.c, which has the session, and http2_stream.c. nghttp2's
 * callbacks only record what has come and post tasks, and it runs only in the session's own task.
 */
#pragma once

#include "proxy/http/http2.h"
#include "proxy/http/http2_head.h"

/* A reply's interim heads are dropped once so many wait, or have been sent. */
#define HEADS_WAITING_MAX 4
#define INTERIM_HEADS_MAX 16

enum flow {
    FLOW_HEAD, /* the message's own head has not passed yet */
    FLOW_BODY,
    FLOW_ENDED,  /* all of it has come, or is queued */
    FLOW_TAKEN,  /* and its end has been received, or sent */
    FLOW_BROKEN, /* what is queued is followed by a reset */
};

/* It is freed once its user has released it and nghttp2 has closed it. */
struct http2_stream {
    struct stream stream;
    struct http2 *http2;
    struct task *task;
    int32_t id; /* 0 until a request of ours has been submitted */
    bool released, closed;
    bool is_head;   /* its request is a HEAD */
    bool announced; /* it is, or has been, among the arrivals */
    int64_t began, lingers_until;
    LIST_ENTRY(http2_stream) link;
    TAILQ_ENTRY(http2_stream) of_arrivals;

    enum flow inflow;
    struct head *heads[HEADS_WAITING_MAX + 1], *trailers_in;
    size_t head_count;
    struct buffer input;
    size_t window, taken; /* the second, since the first last grew */
    struct part failure;  /* that follows the input, unless its kind is PART_NONE */

    enum flow outflow;
    struct buffer output;
    struct head *trailers_out;
    unsigned interim_heads;
    bool deferred; /* nghttp2 has found the output empty, and waits to be told of more */
};

struct http2 {
    nghttp2_session *session;
    struct connection *connection;
    enum peer_role peer;
    struct task task, *owner;
    struct timer linger, head_timer;
    bool retired, dead;
    bool wants_http1;  /* the peer's GOAWAY has said so */
    bool sends_secret; /* the frame that is going out may hold one */

    LIST_HEAD(, http2_stream) streams;
    size_t stream_count;
    TAILQ_HEAD(, http2_stream) arrivals;
    struct http2_block block; /* only one can be under way */
    int32_t newest;           /* of a client's streams */
    int64_t head_patience;

    size_t frame_left;           /* of the one that is being read, or of the preface */
    uint64_t data_in_flight;     /* what the peer may yet send, in good faith, on streams we left */
    int64_t credit, credited_at; /* for idle frames */
    int64_t heard_at;
};

struct http2_stream *http2_stream_new(struct http2 *http2);

/* Each records what the peer has sent, and wakes the stream's user. */
void http2_stream_take_block(struct http2_stream *stream, bool ends);
void http2_stream_take_data(struct http2_stream *stream, struct slice data);
void http2_stream_take_end(struct http2_stream *stream);

/* Our own END_STREAM has gone out. */
void http2_stream_note_sent_end(struct http2_stream *stream);

/* Resets the streams whose clients have gone on sending for too long after their replies. */
void http2_streams_end_lingering(struct http2 *http2);

/* Gives nghttp2's next DATA frame its bytes. */
void http2_stream_write(struct http2_stream *stream, struct buffer *out, size_t length);

/* nghttp2 is done with it. `failure` is what its user gets, if its message was not whole. */
void http2_stream_close(struct http2_stream *stream, struct part failure);
