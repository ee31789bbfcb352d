#include "proxy/http/http1.h"

#include "proxy/http/format.h"

// NOLINTNEXTLINE(misc-redundant-expression): the two limits happen to be equal
_Static_assert(HEAD_SIZE_MAX <= CONNECTION_QUEUE_MAX, "a head must fit in a connection's input");

static struct http1 *codec_of(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct http1, stream);
}

static void note_request(struct http1 *http1, const struct head *request)
{
    if (request->url.scheme == SCHEME_TCP)
        http1->request = REQUEST_CONNECT;
    else if (request->websocket)
        http1->request = REQUEST_WEBSOCKET;
    else if (slice_is(request->method, "HEAD"))
        http1->request = REQUEST_HEAD;
}

static enum http1_phase phase_for(enum body body)
{
    return body == BODY_STREAMED      ? PHASE_CHUNKED
           : body == BODY_UNTIL_CLOSE ? PHASE_UNTIL_CLOSE
                                      : PHASE_SIZED;
}

static struct part receive_switch(struct http1 *http1, struct part part)
{
    if (http1->request != REQUEST_WEBSOCKET || http1->sending != PHASE_DONE) {
        head_free(part.head);
        return part_malformed(400, "it switches to a protocol that was not asked for");
    }
    http1_become_tunnel(http1);
    return part;
}

static struct part receive_head(struct http1 *http1, struct slice *input)
{
    bool from_client = http1->peer == PEER_CLIENT;
    /* RFC 9112, section 2.2: some clients send an extra line ending after a body. */
    if (from_client && slice_starts_with(*input, SLICE("\r\n"))) {
        while (slice_skip(input, SLICE("\r\n")))
            continue;
        http1->parser = (struct head_parser){0};
    }
    http1->touched |= input->length > 0;

    size_t size;
    struct part part =
        head_parse(&http1->parser, from_client ? BLOCK_REQUEST : BLOCK_REPLY, *input, &size);
    if (part.kind != PART_HEAD)
        return part;
    *input = slice_after(*input, size);

    struct head *head = part.head;
    if (from_client)
        note_request(http1, head);
    else if (head->websocket)
        return receive_switch(http1, part);
    else if (head->status < 200)
        return part;
    else if (http1->request == REQUEST_HEAD)
        head->body = BODY_NONE;
    http1->last |= http1->parser.envelope.last_on_connection || head->body == BODY_UNTIL_CLOSE;
    http1->receiving = phase_for(head->body);
    http1->to_receive = head->body == BODY_SIZED ? head->length : 0;
    return part;
}

static struct part take_data(struct slice *input, size_t most)
{
    struct slice data = slice_first(*input, most);
    *input = slice_after(*input, data.length);
    return (struct part){.kind = data.length ? PART_DATA : PART_NONE, .data = data};
}

static struct part decode(struct http1 *http1, struct slice *input)
{
    struct part part = {.kind = PART_NONE};
    switch (http1->receiving) {
    case PHASE_HEAD:
        return receive_head(http1, input);
    case PHASE_SIZED:
        if (!http1->to_receive)
            return (struct part){.kind = PART_END};
        part = take_data(input, (size_t)SMALLER(http1->to_receive, input->length));
        http1->to_receive -= part.data.length;
        return part;
    case PHASE_CHUNKED:
        return chunked_decode(&http1->chunked, input);
    case PHASE_UNTIL_CLOSE:
        return take_data(input, input->length);
    default:
        return part;
    }
}

/* What it means that no more bytes will come. */
static struct part meet_end_of_input(const struct http1 *http1)
{
    const struct connection *connection = http1->connection;
    if (connection->inflow != INFLOW_FAILED && http1->receiving == PHASE_UNTIL_CLOSE)
        return (struct part){.kind = PART_END,
                             .unconfirmed = connection->inflow == INFLOW_UNCONFIRMED};
    /* In the clear, a FIN after a request may be a half-close. Under TLS nobody does that. */
    if (connection->inflow == INFLOW_ENDED && http1->receiving == PHASE_DONE && !connection->tls)
        return (struct part){.kind = PART_SILENT};
    return (struct part){
        .kind = PART_CUT,
        .untouched = !http1->touched,
        .fault = connection_failure(connection),
    };
}

static struct part receive(struct stream *stream)
{
    struct http1 *http1 = codec_of(stream);
    struct connection *connection = http1->connection;
    struct slice input = buffer_slice(&connection->input);
    struct part part = decode(http1, &input);
    if (input.length < buffer_length(&connection->input))
        connection_consume(connection, buffer_length(&connection->input) - input.length);

    if (part.kind == PART_NONE && connection->inflow != INFLOW_OPEN)
        part = meet_end_of_input(http1);
    if (part.kind == PART_END)
        http1->receiving = PHASE_DONE;
    else if (part.kind == PART_MALFORMED || part.kind == PART_CUT)
        http1->receiving = PHASE_BROKEN;
    return part;
}

static bool holds_secret(const struct head *head)
{
    for (size_t i = 0; i < head->count; i++)
        if (head->fields[i].secret)
            return true;
    return head->secret_target;
}

static void send_request(struct http1 *http1, const struct head *request)
{
    note_request(http1, request);
    http1->sending = phase_for(request->body);
    format_head(connection_output(http1->connection, holds_secret(request)), request,
                (struct framing){.chunked = http1->sending == PHASE_CHUNKED});
}

static void send_reply(struct http1 *http1, const struct head *reply)
{
    struct buffer *out = connection_output(http1->connection, false);
    if (reply->websocket || (http1->request == REQUEST_CONNECT && reply->status == 200)) {
        format_head(out, reply, (struct framing){0});
        http1_become_tunnel(http1);
        return;
    }
    if (reply->status < 200) {
        if (!http1->parser.envelope.old_version)
            format_head(out, reply, (struct framing){0});
        return;
    }

    http1->sending = http1->request == REQUEST_HEAD ? PHASE_SIZED : phase_for(reply->body);
    if (http1->request == REQUEST_HEAD)
        http1->to_send = 0;
    if (http1->sending == PHASE_UNTIL_CLOSE && !connection_can_show_cut(http1->connection))
        http1->sending = PHASE_CHUNKED;
    if (http1->sending == PHASE_CHUNKED && http1->parser.envelope.old_version)
        http1->sending = PHASE_UNTIL_CLOSE;
    /* After an early reply, nobody knows whether the rest of the request will still be sent. */
    http1->last |= http1->sending == PHASE_UNTIL_CLOSE || http1->receiving != PHASE_DONE;
    /* Bytes that follow a refused CONNECT may be meant for the tunnel. */
    http1->last |= http1->request == REQUEST_CONNECT &&
                   (reply->status != 407 || buffer_length(&http1->connection->input));
    /* HTTP/2 ends an empty body without having given its length. */
    bool unsized = reply->body == BODY_NONE && http1->request != REQUEST_HEAD &&
                   reply->status != 204 && reply->status != 304 &&
                   !head_find(reply, FIELD_CONTENT_LENGTH);
    format_head(out, reply,
                (struct framing){http1->sending == PHASE_CHUNKED, http1->last, unsized});
}

static void send_data(struct http1 *http1, struct slice data)
{
    if (http1->sending == PHASE_CHUNKED) {
        format_chunk(connection_output(http1->connection, false), data);
    } else if (http1->sending == PHASE_UNTIL_CLOSE) {
        connection_write(http1->connection, data);
    } else if (http1->sending == PHASE_SIZED) {
        /* Never more than the head promised, whatever the other side's codec let through. */
        data.length = (size_t)SMALLER(data.length, http1->to_send);
        http1->to_send -= data.length;
        connection_write(http1->connection, data);
    }
}

static void send_end(struct http1 *http1, const struct part *end)
{
    /*
     * An end that TLS did not vouch for is passed on as just that, for the client to judge. In the
     * clear there is no way to say it, so it counts as a cut.
     */
    bool whole = !http1->to_send && (!end->unconfirmed || http1->connection->tls);
    if (whole && http1->sending == PHASE_CHUNKED)
        format_last_chunk(connection_output(http1->connection, false), end->head);
    if (whole && http1->sending == PHASE_UNTIL_CLOSE)
        connection_end(http1->connection, !end->unconfirmed);
    http1->sending = whole ? PHASE_DONE : PHASE_BROKEN;
}

static void send_part(struct stream *stream, const struct part *part)
{
    struct http1 *http1 = codec_of(stream);
    if (part->kind == PART_DATA) {
        send_data(http1, part->data);
    } else if (part->kind == PART_END) {
        send_end(http1, part);
    } else if (part->kind == PART_HEAD) {
        http1->to_send = part->head->body == BODY_SIZED ? part->head->length : 0;
        if (http1->peer == PEER_ORIGIN)
            send_request(http1, part->head);
        else
            send_reply(http1, part->head);
    }
}

static enum room room(const struct stream *stream)
{
    const struct connection *connection = codec_of(stream)->connection;
    if (connection->outflow == OUTFLOW_FAILED || codec_of(stream)->sending == PHASE_BROKEN)
        return ROOM_NEVER;
    return connection_is_full(connection) ? ROOM_FULL : ROOM_FREE;
}

static void watch(struct stream *stream, struct task *task)
{
    codec_of(stream)->connection->owner = task;
}

static struct connection *tunnel(const struct stream *stream)
{
    const struct http1 *http1 = codec_of(stream);
    bool open = http1->receiving == PHASE_UNTIL_CLOSE || http1->sending == PHASE_UNTIL_CLOSE;
    return open ? http1->connection : NULL;
}

void http1_start(struct http1 *http1, struct connection *connection, enum peer_role peer)
{
    static const struct stream_methods methods = {watch, receive, room, send_part, watch, tunnel};
    *http1 = (struct http1){.stream.methods = &methods, .connection = connection, .peer = peer};
}

void http1_become_tunnel(struct http1 *http1)
{
    http1->receiving = http1->sending = PHASE_UNTIL_CLOSE;
    http1->last = true;
}

bool http1_can_continue(const struct http1 *http1)
{
    return http1->receiving == PHASE_DONE && http1->sending == PHASE_DONE && !http1->last &&
           http1->connection->outflow == OUTFLOW_OPEN;
}

void http1_close(struct http1 *http1)
{
    bool sent_whole = http1->sending == PHASE_DONE;
    enum closing how;
    if (http1->peer == PEER_CLIENT)
        how = sent_whole ? CLOSE_LINGERING : CLOSE_CUT;
    else
        how = sent_whole && http1->receiving == PHASE_DONE ? CLOSE_CLEANLY : CLOSE_AT_ONCE;
    connection_close(TAKE(http1->connection), how);
}
