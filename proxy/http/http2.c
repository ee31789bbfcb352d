/* The session: feeds nghttp2 from the connection and back, and passes what it finds to the streams.
 */
#include "proxy/http/http2_state.h"

#include "common/wire.h"

#include <stdlib.h>

#define FRAME_HEAD_SIZE 9
#define CONNECTION_WINDOW (1 << 30)

/* A peer that leaves so many of our frames unread is not read from. */
#define FRAMES_QUEUED_MAX 500

static struct http2_stream *stream_of(const struct http2 *http2, int32_t id)
{
    return nghttp2_session_get_stream_user_data(http2->session, id);
}

static void earn(struct http2 *http2, int64_t frames)
{
    http2->credit = SMALLER(http2->credit + frames, HTTP2_IDLE_FRAMES_BURST);
}

static int spend(struct http2 *http2)
{
    return --http2->credit >= 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

/*
 * Pings, settings, resets, priorities and empty frames cost us work, and the peer almost none. We
 * find the frames ourselves, since nghttp2 skips those of a closed stream without a word.
 */
static int begin_frame(struct http2 *http2, struct slice head)
{
    struct cursor cursor = {head, false};
    size_t length = (size_t)cursor_number(&cursor, 3);
    bool has_data = cursor_number(&cursor, 2) >> 8 == NGHTTP2_DATA && length;
    http2->frame_left = FRAME_HEAD_SIZE + length;
    if (!has_data || length > http2->data_in_flight)
        return spend(http2);
    const struct http2_stream *stream = stream_of(http2, cursor_number(&cursor, 4) & INT32_MAX);
    if (stream && !stream->released)
        return spend(http2);
    http2->data_in_flight -= length;
    return 0;
}

/* Unless it has this to call, nghttp2 skips a frame of unknown type without a word. */
static int on_unknown_frame(nghttp2_session *session, void **payload, const nghttp2_frame_hd *frame,
                            void *context)
{
    (void)session, (void)payload, (void)frame, (void)context;
    return NGHTTP2_ERR_CANCEL;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    http2_block_clear(&http2->block);
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    /*
     * One that the client has reset counts until its exchange has ended. And a GOAWAY that still
     * waits to be sent will say that no later one was acted on.
     */
    if (http2->retired || http2->stream_count >= 2 * (size_t)HTTP2_STREAMS_MAX)
        return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                         NGHTTP2_REFUSED_STREAM)
                   ? NGHTTP2_ERR_CALLBACK_FAILURE
                   : 0;
    struct http2_stream *stream = http2_stream_new(http2);
    stream->id = http2->newest = frame->hd.stream_id;
    stream->began = http2->heard_at;
    return nghttp2_session_set_stream_user_data(session, stream->id, stream);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *context)
{
    (void)session, (void)frame;
    struct http2 *http2 = context;
    http2_block_add(&http2->block, (struct slice){(const char *)name, name_length},
                    (struct slice){(const char *)value, value_length},
                    flags & NGHTTP2_NV_FLAG_NO_INDEX);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t length, void *context)
{
    (void)flags;
    struct http2_stream *stream = stream_of(context, id);
    earn(context, 2);
    if (stream)
        http2_stream_take_data(stream, (struct slice){(const char *)data, length});
    return nghttp2_session_consume_connection(session, length) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct http2 *http2 = context;
    bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    bool is_message = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
    struct http2_stream *stream = is_message ? stream_of(http2, frame->hd.stream_id) : NULL;
    if (stream && frame->hd.type == NGHTTP2_HEADERS)
        http2_stream_take_block(stream, ends);
    if (stream && ends)
        http2_stream_take_end(stream);
    if (frame->hd.type == NGHTTP2_GOAWAY)
        http2->wants_http1 = frame->goaway.error_code == NGHTTP2_HTTP_1_1_REQUIRED;
    if (frame->hd.type == NGHTTP2_GOAWAY || frame->hd.type == NGHTTP2_SETTINGS)
        task_post(http2->owner);
    return 0;
}

/* nghttp2 resets the stream itself. Its own account of why may quote a header's value. */
static void note_breach(struct http2_stream *stream)
{
    if (stream && !stream->failure.kind)
        stream->failure = part_faulty("it breaks the rules of HTTP/2");
}

static int on_invalid_frame(nghttp2_session *session, const nghttp2_frame *frame, int error,
                            void *context)
{
    (void)session;
    if (error != NGHTTP2_ERR_STREAM_CLOSED)
        note_breach(stream_of(context, frame->hd.stream_id));
    return spend(context);
}

static int before_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct http2 *http2 = context;
    bool is_request = http2->peer == PEER_ORIGIN && frame->hd.type == NGHTTP2_HEADERS;
    http2->sends_secret = false;
    for (size_t i = 0; is_request && i < frame->headers.nvlen; i++)
        http2->sends_secret |= frame->headers.nva[i].flags & NGHTTP2_NV_FLAG_NO_INDEX;
    return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    /* This is the only sign of a body that disagrees with its length. */
    if (frame->hd.type == NGHTTP2_RST_STREAM &&
        frame->rst_stream.error_code == NGHTTP2_PROTOCOL_ERROR)
        note_breach(stream_of(context, frame->hd.stream_id));
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    earn(context, 4);
    struct http2_stream *stream = stream_of(context, frame->hd.stream_id);
    if (stream && frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        http2_stream_note_sent_end(stream);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    (void)session;
    const struct http2 *http2 = context;
    struct http2_stream *stream = stream_of(http2, id);
    struct part failure = {
        .kind = PART_CUT,
        .unprocessed = code == NGHTTP2_REFUSED_STREAM || code == NGHTTP2_HTTP_1_1_REQUIRED,
        .wants_http1 = code == NGHTTP2_HTTP_1_1_REQUIRED || http2->wants_http1,
        .fault =
            code == NGHTTP2_REFUSED_STREAM ? "it turned the request away" : "the stream was reset",
    };
    if (stream)
        http2_stream_close(stream, failure);
    return 0;
}

static ssize_t on_send(nghttp2_session *session, const uint8_t *data, size_t length, int flags,
                       void *context)
{
    (void)session, (void)flags;
    const struct http2 *http2 = context;
    if (connection_is_full(http2->connection))
        return NGHTTP2_ERR_WOULDBLOCK;
    buffer_add_bytes(connection_output(http2->connection, http2->sends_secret), data, length);
    if (http2->sends_secret) /* nghttp2 is done with these bytes, but keeps their buffer */
        explicit_bzero((uint8_t *)data, length);
    return (ssize_t)length;
}

/* We ask for no padding, so a frame is its head and the stream's bytes. */
static int on_send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *head,
                        size_t length, nghttp2_data_source *source, void *context)
{
    (void)session, (void)frame;
    const struct http2 *http2 = context;
    if (connection_is_full(http2->connection))
        return NGHTTP2_ERR_WOULDBLOCK;
    struct buffer *out = connection_output(http2->connection, false);
    buffer_add_bytes(out, head, FRAME_HEAD_SIZE);
    http2_stream_write(source->ptr, out, length);
    return 0;
}

static const nghttp2_session_callbacks *callbacks(void)
{
    static nghttp2_session_callbacks *all;
    if (all)
        return all;
    nghttp2_session_callbacks_new(&all);
    nghttp2_session_callbacks_set_unpack_extension_callback(allocated(all), on_unknown_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(all, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(all, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(all, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(all, on_frame);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(all, on_invalid_frame);
    nghttp2_session_callbacks_set_before_frame_send_callback(all, before_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(all, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(all, on_stream_close);
    nghttp2_session_callbacks_set_send_callback(all, on_send);
    nghttp2_session_callbacks_set_send_data_callback(all, on_send_data);
    return all;
}

static const nghttp2_option *options(void)
{
    static nghttp2_option *all;
    if (all)
        return all;
    nghttp2_option_new(&all);
    nghttp2_option_set_no_auto_window_update(allocated(all), 1);
    nghttp2_option_set_no_closed_streams(all, 1);
    for (unsigned type = NGHTTP2_CONTINUATION + 1; type <= UINT8_MAX; type++)
        nghttp2_option_set_user_recv_extension_type(all, (uint8_t)type);
    nghttp2_option_set_peer_max_concurrent_streams(all, HTTP2_STREAMS_MAX);
    nghttp2_option_set_max_send_header_block_length(all, 2 * HEAD_SIZE_MAX);
#ifdef HAVE_NGHTTP2_OPTION_SET_STREAM_RESET_RATE_LIMIT
    /* Its own limit takes no account of real traffic. Resets are paid for in `begin_frame`. */
    nghttp2_option_set_stream_reset_rate_limit(all, UINT64_MAX, 0);
#endif
    return all;
}

static void *on_malloc(size_t size, void *context)
{
    (void)context;
    return malloc(size);
}

static void *on_calloc(size_t count, size_t size, void *context)
{
    (void)context;
    return calloc(count, size);
}

static void *on_realloc(void *memory, size_t size, void *context)
{
    (void)context;
    return realloc(memory, size);
}

static void on_free(void *memory, void *context)
{
    (void)context;
    wipe_and_free(memory);
}

/* nghttp2 copies each request's fields, secrets and all. No body passes through its memory. */
static nghttp2_mem wiped_memory = {NULL, on_malloc, on_free, on_calloc, on_realloc};

/* Nothing of nghttp2's runs again. */
static void die(struct http2 *http2, const char *why)
{
    http2->dead = true;
    for (struct http2_stream *stream = LIST_FIRST(&http2->streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        if (!stream->closed)
            http2_stream_close(stream, (struct part){.kind = PART_CUT, .fault = why});
    }
    task_post(http2->owner);
}

/* A frame's head is read only once it is whole. */
static bool has_input(const struct http2 *http2, size_t length)
{
    return length >= (http2->frame_left ? 1 : FRAME_HEAD_SIZE);
}

/* One frame at a time, so that each is paid for with what the ones before it have earned. */
static ssize_t feed(struct http2 *http2, struct slice *input)
{
    ssize_t result = 0;
    while (result >= 0 && has_input(http2, input->length)) {
        if (!http2->frame_left && begin_frame(http2, *input) != 0)
            return NGHTTP2_ERR_FLOODED;
        struct slice piece = slice_first(*input, http2->frame_left);
        *input = slice_after(*input, piece.length);
        http2->frame_left -= piece.length;
        result =
            nghttp2_session_mem_recv(http2->session, (const uint8_t *)piece.data, piece.length);
    }
    return result;
}

/* Returns NULL, or why the session cannot go on. */
static const char *read_frames(struct http2 *http2)
{
    struct slice input = buffer_slice(&http2->connection->input);
    if (!has_input(http2, input.length) ||
        nghttp2_session_get_outbound_queue_size(http2->session) > FRAMES_QUEUED_MAX)
        return NULL;
    http2->heard_at = clock_steady();
    int64_t period = SECOND / HTTP2_IDLE_FRAMES_PER_SECOND,
            periods = (http2->heard_at - http2->credited_at) / period;
    http2->credited_at += periods * period;
    earn(http2, periods);

    ssize_t result = feed(http2, &input);
    connection_consume(http2->connection, buffer_length(&http2->connection->input) - input.length);
    if (result >= 0)
        return NULL;
    bool floods = http2->credit < 0 || result == NGHTTP2_ERR_FLOODED;
    nghttp2_session_terminate_session(http2->session,
                                      floods ? NGHTTP2_ENHANCE_YOUR_CALM : NGHTTP2_PROTOCOL_ERROR);
    return floods ? "it sent too many frames that do nothing" : "it broke the rules of HTTP/2";
}

/* No other frame can come until a head has ended, so a late one ends the session. */
static const char *time_head(struct http2 *http2)
{
    struct http2_stream *stream = stream_of(http2, http2->newest);
    bool unfinished = stream && !stream->announced;
    timer_set(&http2->head_timer, unfinished ? stream->began + http2->head_patience : NEVER);
    if (!unfinished || !timer_is_due(&http2->head_timer))
        return NULL;
    stream->failure = part_malformed(REQUEST_TIMEOUT, "its head took too long to arrive");
    nghttp2_session_terminate_session(http2->session, NGHTTP2_NO_ERROR);
    return "a head took too long to arrive";
}

static void service(struct task *task)
{
    struct http2 *http2 = CONTAINER_OF(task, struct http2, task);
    const struct connection *connection = http2->connection;
    if (http2->dead)
        return;
    const char *failure = read_frames(http2);
    if (!failure && http2->head_patience)
        failure = time_head(http2);
    if (timer_is_set(&http2->linger) && timer_is_due(&http2->linger))
        http2_streams_end_lingering(http2);
    if (nghttp2_session_send(http2->session) != 0 && !failure)
        failure = "HTTP/2 failed";
    bool unread = has_input(http2, buffer_length(&connection->input));
    bool can_read = nghttp2_session_get_outbound_queue_size(http2->session) <= FRAMES_QUEUED_MAX;

    if (failure)
        die(http2, failure);
    else if (unread && can_read)
        task_post(task);
    else if (connection->inflow != INFLOW_OPEN || (unread && connection->outflow == OUTFLOW_FAILED))
        die(http2, connection_failure(connection));
    else if (!nghttp2_session_want_read(http2->session) &&
             !nghttp2_session_want_write(http2->session))
        die(http2, "the connection was ended");
    if (!http2->stream_count && !http2->block.size)
        http2_block_free(&http2->block);
}

struct http2 *http2_new(struct connection *connection, enum peer_role peer, struct task *owner)
{
    struct http2 *http2 = allocate(sizeof *http2);
    *http2 =
        (struct http2){.connection = connection, .peer = peer, .task.run = service, .owner = owner};
    http2->frame_left = peer == PEER_CLIENT ? strlen(HTTP2_PREFACE) : 0;
    http2->credit = HTTP2_IDLE_FRAMES_BURST;
    http2->credited_at = http2->heard_at = clock_steady();
    TAILQ_INIT(&http2->arrivals);
    timer_init(&http2->linger, &http2->task);
    timer_init(&http2->head_timer, &http2->task);
    if (peer == PEER_CLIENT)
        nghttp2_session_server_new2(&http2->session, callbacks(), http2, options());
    else
        nghttp2_session_client_new3(&http2->session, callbacks(), http2, options(), &wiped_memory);

    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEAD_SIZE_MAX},
        peer == PEER_CLIENT
            ? (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_STREAMS_MAX}
            : (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };
    nghttp2_submit_settings(allocated(http2->session), NGHTTP2_FLAG_NONE, settings,
                            COUNT_OF(settings));
    nghttp2_session_set_local_window_size(http2->session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW);
    connection->owner = &http2->task;
    task_post(&http2->task);
    return http2;
}

void http2_set_head_patience(struct http2 *http2, int64_t patience)
{
    http2->head_patience = patience;
}

void http2_free(struct http2 *http2)
{
    if (!http2)
        return;
    http2->owner = NULL;
    die(http2, "the connection was closed");
    struct part first;
    for (struct stream *stream; (stream = http2_accept(http2, &first)); http2_release(stream))
        head_free(first.head);
    task_cancel(&http2->task);
    timer_stop(&http2->linger);
    timer_stop(&http2->head_timer);
    nghttp2_session_del(http2->session);
    http2_block_free(&http2->block);
    free(http2);
}

void http2_retire(struct http2 *http2)
{
    if (http2->retired || http2->dead)
        return;
    http2->retired = true;
    /* Some origins end the streams that are under way as soon as they get a GOAWAY. */
    if (http2->peer == PEER_CLIENT)
        nghttp2_submit_goaway(http2->session, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(http2->session),
                              NGHTTP2_NO_ERROR, NULL, 0);
    task_post(&http2->task);
    task_post(http2->owner);
}

void http2_take_leave(struct http2 *http2)
{
    if (http2->dead)
        return;
    nghttp2_session_send(http2->session);
    nghttp2_session_terminate_session(http2->session, NGHTTP2_NO_ERROR);
    nghttp2_session_send(http2->session);
}

bool http2_has_streams(const struct http2 *http2)
{
    return http2->stream_count > 0;
}

bool http2_is_over(const struct http2 *http2)
{
    return !http2->stream_count && (http2->dead || http2->retired);
}

bool http2_has_room(const struct http2 *http2)
{
    uint32_t most = nghttp2_session_get_remote_settings(http2->session,
                                                        NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    return !http2->dead && !http2->retired && http2->connection->inflow == INFLOW_OPEN &&
           http2->stream_count < SMALLER(most, HTTP2_STREAMS_MAX) &&
           nghttp2_session_check_request_allowed(http2->session);
}
