/* One stream of a session: a queue each way between nghttp2 and the stream's user. */
#include "proxy/http/http2_state.h"

#include <stdlib.h>

/* A connection that has said nothing for this long, to a request that was given up, may be gone. */
#define SILENCE_MAX (10 * SECOND)

static size_t windows_extra;

static struct http2_stream *own(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct http2_stream, stream);
}

static void reset(struct http2_stream *stream, uint32_t code)
{
    if (!stream->closed)
        nghttp2_submit_rst_stream(stream->http2->session, NGHTTP2_FLAG_NONE, stream->id, code);
    task_post(&stream->http2->task);
}

static void give_credit(struct http2_stream *stream, size_t length)
{
    if (stream->closed || !length)
        return;
    nghttp2_session_consume_stream(stream->http2->session, stream->id, length);
    task_post(&stream->http2->task);
}

static void drop_input(struct http2_stream *stream)
{
    while (stream->head_count)
        head_free(stream->heads[--stream->head_count]);
    head_free(TAKE(stream->trailers_in));
    give_credit(stream, buffer_length(&stream->input));
    buffer_free(&stream->input);
    windows_extra -= stream->window - HTTP2_WINDOW_FIRST;
    stream->window = HTTP2_WINDOW_FIRST;
}

static void free_if_done(struct http2_stream *stream)
{
    struct http2 *http2 = stream->http2;
    if (!stream->released || !stream->closed)
        return;
    buffer_free(&stream->output);
    head_free(stream->trailers_out);
    LIST_REMOVE(stream, link);
    free(stream);
    if (!--http2->stream_count || http2->peer == PEER_ORIGIN)
        task_post(http2->owner);
}

static void wake(struct http2_stream *stream)
{
    struct http2 *http2 = stream->http2;
    task_post(stream->task);
    if (http2->peer == PEER_CLIENT && !stream->announced) {
        stream->announced = true;
        TAILQ_INSERT_TAIL(&http2->arrivals, stream, of_arrivals);
        task_post(http2->owner);
    }
}

void http2_stream_take_block(struct http2_stream *stream, bool ends)
{
    bool from_client = stream->http2->peer == PEER_CLIENT;
    enum block kind = stream->inflow != FLOW_HEAD ? BLOCK_TRAILERS
                      : from_client               ? BLOCK_REQUEST
                                                  : BLOCK_REPLY;
    struct part part = http2_block_finish(&stream->http2->block, kind, ends);
    CLEANUP(head_free_at) struct head *head = part.head;
    if (stream->released || stream->failure.kind)
        return;
    wake(stream);
    if (!head) {
        stream->failure = part;
        return;
    }
    if (kind == BLOCK_TRAILERS) {
        stream->trailers_in = TAKE(head);
        return;
    }

    bool interim = !from_client && head->status < 200;
    if (from_client)
        stream->is_head = slice_is(head->method, "HEAD");
    else if (stream->is_head)
        head->body = BODY_NONE;
    if (!interim)
        stream->inflow = FLOW_BODY;
    if (!interim || stream->head_count < HEADS_WAITING_MAX)
        stream->heads[stream->head_count++] = TAKE(head);
}

void http2_stream_take_data(struct http2_stream *stream, struct slice data)
{
    if (stream->released || stream->failure.kind) {
        give_credit(stream, data.length);
        return;
    }
    buffer_add(&stream->input, data);
    wake(stream);
}

void http2_stream_take_end(struct http2_stream *stream)
{
    if (!stream->failure.kind)
        stream->inflow = FLOW_ENDED;
    wake(stream);
}

void http2_stream_close(struct http2_stream *stream, struct part failure)
{
    stream->closed = true;
    failure.untouched = stream->inflow == FLOW_HEAD;
    failure.unprocessed &= failure.untouched;
    if (stream->http2->peer == PEER_CLIENT && failure.untouched)
        failure = part_faulty("its head never came whole, or broke the rules of HTTP/2");
    if (!stream->failure.kind)
        stream->failure = failure;
    wake(stream);
    free_if_done(stream);
}

static void widen_window(struct http2_stream *stream)
{
    size_t extra = SMALLER(stream->window, HTTP2_WINDOW_MAX - stream->window);
    if (stream->taken < stream->window || !extra || windows_extra + extra > HTTP2_WINDOWS_EXTRA_MAX)
        return;
    stream->taken = 0;
    stream->window += extra;
    windows_extra += extra;
    nghttp2_session_set_local_window_size(stream->http2->session, NGHTTP2_FLAG_NONE, stream->id,
                                          (int32_t)stream->window);
}

static struct part receive_data(struct http2_stream *stream)
{
    struct slice data = slice_first(buffer_slice(&stream->input), CONNECTION_QUEUE_MAX);
    buffer_consume(&stream->input, data.length);
    stream->taken += data.length;
    if (!stream->closed && stream->inflow == FLOW_BODY) {
        give_credit(stream, data.length);
        if (!buffer_length(&stream->input))
            widen_window(stream);
    }
    return (struct part){.kind = PART_DATA, .data = data};
}

static struct part receive(struct stream *outside)
{
    struct http2_stream *stream = own(outside);
    if (stream->head_count) {
        struct part part = {.kind = PART_HEAD, .head = stream->heads[0]};
        memmove(stream->heads, stream->heads + 1, --stream->head_count * sizeof(struct head *));
        return part;
    }
    if (buffer_length(&stream->input))
        return receive_data(stream);
    buffer_free(&stream->input);
    if (stream->inflow != FLOW_ENDED)
        return stream->failure;
    stream->inflow = FLOW_TAKEN;
    return (struct part){.kind = PART_END, .head = TAKE(stream->trailers_in)};
}

static bool submit_trailers(struct http2_stream *stream)
{
    CLEANUP(http2_fields_free) struct http2_fields fields;
    CLEANUP(head_free_at) struct head *trailers = TAKE(stream->trailers_out);
    http2_fields_make(&fields, trailers, SCHEME_TCP);
    return nghttp2_submit_trailer(stream->http2->session, stream->id, fields.items, fields.count) ==
           0;
}

/* Says how much nghttp2 may send. The bytes themselves go by `http2_stream_write`. */
static ssize_t offer_data(nghttp2_session *session, int32_t id, uint8_t *place, size_t most,
                          uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)session, (void)id, (void)place, (void)context;
    struct http2_stream *stream = source->ptr;
    size_t waiting = buffer_length(&stream->output);
    if (!waiting && stream->outflow == FLOW_BROKEN)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->deferred = !waiting && stream->outflow == FLOW_BODY;
    if (stream->deferred)
        return NGHTTP2_ERR_DEFERRED;

    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (waiting <= most && stream->outflow == FLOW_ENDED) {
        *flags |=
            NGHTTP2_DATA_FLAG_EOF | (stream->trailers_out ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
        if (stream->trailers_out && !submit_trailers(stream))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)SMALLER(waiting, most);
}

void http2_stream_write(struct http2_stream *stream, struct buffer *out, size_t length)
{
    bool was_full = buffer_length(&stream->output) >= CONNECTION_QUEUE_MAX;
    buffer_add(out, slice_first(buffer_slice(&stream->output), length));
    buffer_consume(&stream->output, length);
    if (was_full && buffer_length(&stream->output) < CONNECTION_QUEUE_MAX)
        task_post(stream->task);
    if (!buffer_length(&stream->output))
        buffer_free(&stream->output);
}

/*
 * Once we have said all that we will, the rest of the peer's message is not wanted. But curl drops
 * a reply that a reset follows, and other clients read one only once they have sent their body.
 */
static void dismiss_peer(struct http2_stream *stream)
{
    struct http2 *http2 = stream->http2;
    if (stream->closed || nghttp2_session_get_stream_remote_close(http2->session, stream->id))
        return;
    if (http2->peer == PEER_ORIGIN) {
        reset(stream, NGHTTP2_CANCEL);
        return;
    }
    stream->lingers_until = clock_steady() + HTTP2_LINGER_TIME;
    timer_set(&http2->linger, SMALLER(http2->linger.due, stream->lingers_until));
}

void http2_streams_end_lingering(struct http2 *http2)
{
    struct http2_stream *stream;
    timer_set(&http2->linger, NEVER);
    LIST_FOREACH(stream, &http2->streams, link) {
        if (stream->lingers_until > clock_steady()) {
            timer_set(&http2->linger, SMALLER(http2->linger.due, stream->lingers_until));
        } else if (stream->lingers_until) {
            stream->lingers_until = 0;
            reset(stream, NGHTTP2_NO_ERROR);
        }
    }
}

void http2_stream_note_sent_end(struct http2_stream *stream)
{
    stream->outflow = FLOW_TAKEN;
    if (stream->released)
        dismiss_peer(stream);
}

static void send_head(struct http2_stream *stream, const struct head *head)
{
    struct http2 *http2 = stream->http2;
    CLEANUP(http2_fields_free) struct http2_fields fields;
    http2_fields_make(&fields, head, http2->connection->tls ? SCHEME_HTTPS : SCHEME_HTTP);
    if (http2->peer == PEER_CLIENT && head->status < 200) {
        if (stream->interim_heads++ < INTERIM_HEADS_MAX)
            nghttp2_submit_headers(http2->session, NGHTTP2_FLAG_NONE, stream->id, NULL,
                                   fields.items, fields.count, NULL);
        return;
    }

    bool has_body = head->body != BODY_NONE && !stream->is_head;
    nghttp2_data_provider body = {{.ptr = stream}, offer_data};
    stream->outflow = has_body ? FLOW_BODY : FLOW_ENDED;
    if (http2->peer == PEER_CLIENT) {
        if (nghttp2_submit_response(http2->session, stream->id, fields.items, fields.count,
                                    has_body ? &body : NULL) != 0)
            reset(stream, NGHTTP2_INTERNAL_ERROR);
        return;
    }
    stream->is_head = slice_is(head->method, "HEAD");
    stream->id = nghttp2_submit_request(http2->session, NULL, fields.items, fields.count,
                                        has_body ? &body : NULL, stream);
    if (stream->id < 0)
        http2_stream_close(stream, (struct part){.kind = PART_CUT,
                                                 .unprocessed = true,
                                                 .fault = "it takes no more requests"});
}

static void resume(struct http2_stream *stream)
{
    if (stream->deferred && !stream->closed)
        nghttp2_session_resume_data(stream->http2->session, stream->id);
    stream->deferred = false;
    task_post(&stream->http2->task);
}

/* HTTP/2 has no way to pass on an end that TLS did not vouch for, so that counts as a cut. */
static void send_part(struct stream *outside, const struct part *part)
{
    struct http2_stream *stream = own(outside);
    if (stream->closed)
        return;
    if (part->kind == PART_HEAD && stream->outflow == FLOW_HEAD) {
        send_head(stream, part->head);
    } else if (part->kind == PART_DATA && stream->outflow == FLOW_BODY) {
        buffer_add(&stream->output, part->data);
    } else if (part->kind == PART_END && stream->outflow == FLOW_BODY) {
        stream->outflow = part->unconfirmed ? FLOW_BROKEN : FLOW_ENDED;
        stream->trailers_out =
            part->head && part->head->count ? head_copy_fields(part->head) : NULL;
    }
    resume(stream);
}

static enum room room(const struct stream *outside)
{
    const struct http2_stream *stream = own(outside);
    if (stream->closed || stream->outflow == FLOW_BROKEN)
        return ROOM_NEVER;
    return buffer_length(&stream->output) >= CONNECTION_QUEUE_MAX ? ROOM_FULL : ROOM_FREE;
}

static void watch(struct stream *stream, struct task *task)
{
    own(stream)->task = task;
}

void http2_release(struct stream *outside)
{
    struct http2_stream *stream = own(outside);
    struct http2 *http2 = stream->http2;
    bool unanswered = http2->peer == PEER_ORIGIN && stream->inflow < FLOW_ENDED;
    if (unanswered && http2->heard_at <= stream->began &&
        clock_steady() > stream->began + SILENCE_MAX)
        http2_retire(http2);
    stream->released = true;
    stream->closed |= !stream->id;
    stream->task = NULL;
    if (!stream->closed && stream->inflow < FLOW_ENDED)
        http2->data_in_flight += stream->window;
    drop_input(stream);

    /* A client gets all that came of a cut reply. An origin has no use for more of a request. */
    if (http2->peer == PEER_ORIGIN && (unanswered || stream->outflow < FLOW_ENDED)) {
        reset(stream, NGHTTP2_CANCEL);
    } else if (stream->outflow == FLOW_HEAD) {
        reset(stream, NGHTTP2_INTERNAL_ERROR);
    } else if (stream->outflow == FLOW_BODY) {
        stream->outflow = FLOW_BROKEN;
        resume(stream);
    } else if (stream->outflow == FLOW_TAKEN) {
        dismiss_peer(stream);
    }
    free_if_done(stream);
}

static void release(struct stream *stream, struct task *heir)
{
    (void)heir;
    http2_release(stream);
}

struct http2_stream *http2_stream_new(struct http2 *http2)
{
    static const struct stream_methods methods = {watch, receive, room, send_part, release};
    struct http2_stream *stream = allocate(sizeof *stream);
    *stream = (struct http2_stream){
        .stream.methods = &methods, .http2 = http2, .window = HTTP2_WINDOW_FIRST};
    LIST_INSERT_HEAD(&http2->streams, stream, link);
    http2->stream_count++;
    return stream;
}

struct stream *http2_open(struct http2 *http2)
{
    struct http2_stream *stream = http2_stream_new(http2);
    stream->began = clock_steady();
    if (http2->dead)
        http2_stream_close(stream, (struct part){.kind = PART_CUT,
                                                 .unprocessed = true,
                                                 .fault = "the connection was closed"});
    return &stream->stream;
}

struct stream *http2_accept(struct http2 *http2, struct part *first)
{
    struct http2_stream *stream = TAILQ_FIRST(&http2->arrivals);
    if (!stream)
        return NULL;
    TAILQ_REMOVE(&http2->arrivals, stream, of_arrivals);
    *first = receive(&stream->stream);
    return &stream->stream;
}
