#include "proxy/worker/relay.h"

#include "proxy/net/hello.h"
#include "proxy/net/splice.h"

/* Splicing pays only in bulk, so a tunnel first has to show that it carries some. */
#define SPLICE_AFTER (128 * KIB)

static enum relay_result give_up(struct relay *relay, enum reason reason, struct part fault)
{
    relay->reason = reason;
    relay->fault = fault;
    return RELAY_FAILED;
}

static enum relay_result blame_client(struct relay *relay, struct part part)
{
    /* In HTTP/2 a reply's end can come after its last byte, and a client need not wait for it. */
    if (part.kind == PART_CUT && relay->up == LEG_DONE && relay->sized &&
        relay->bytes_down == relay->length)
        return RELAY_FINISHED;
    return give_up(relay, part.kind == PART_MALFORMED ? REASON_BAD_REQUEST : REASON_CLIENT_CLOSED,
                   part);
}

static void forget_body(struct relay *relay)
{
    relay->keeps_body = false;
    buffer_free(&relay->body);
}

/* Returns as many of the bytes as the budget allows. */
static size_t pay(struct relay *relay, enum measure direction, size_t size)
{
    size_t paid = tenant_take(relay->tenant, direction, size, &relay->shortfall);
    if (paid < size)
        relay->reason = REASON_BUDGET_SPENT;
    *(direction == MEASURE_UPLOAD ? &relay->bytes_up : &relay->bytes_down) += paid;
    return paid;
}

static void send_data(struct relay *relay, enum measure direction, struct slice data)
{
    bool up = direction == MEASURE_UPLOAD;
    struct slice paid = slice_first(data, pay(relay, direction, data.length));
    if (up && relay->keeps_body && relay->bytes_up > KEPT_BODY_MAX)
        forget_body(relay);
    else if (up && relay->keeps_body)
        buffer_add(&relay->body, paid);
    if (paid.length)
        stream_send(up ? relay->origin : relay->client,
                    &(struct part){.kind = PART_DATA, .data = paid});
}

static bool has_overrun(const struct relay *relay)
{
    return relay->reason == REASON_BUDGET_SPENT;
}

static void consider_splicing(struct relay *relay)
{
    if (!relay->tunnel || !relay->hello_passed || relay->spliced ||
        relay->bytes_up + relay->bytes_down < SPLICE_AFTER)
        return;
    relay->spliced = true;
    splice_pair(stream_tunnel(relay->client), stream_tunnel(relay->origin));
}

/* For when the stream itself has nothing. */
static enum relay_result splice_data(struct relay *relay, enum measure direction,
                                     enum relay_result otherwise)
{
    struct connection *source =
        relay->spliced ? stream_tunnel(direction == MEASURE_UPLOAD ? relay->client : relay->origin)
                       : NULL;
    size_t taken = source ? splice_take(source) : 0;
    if (!taken)
        return otherwise;
    splice_give(source, taken, pay(relay, direction, taken));
    return has_overrun(relay) ? RELAY_FAILED : RELAY_MOVED;
}

/* One address can serve many names, so a tunnel's TLS must ask for the name that was allowed. */
static bool screen_hello(struct relay *relay, struct slice data)
{
    struct host name;
    buffer_add(&relay->hello, data);
    switch (hello_read(buffer_slice(&relay->hello), &name)) {
    case HELLO_INCOMPLETE:
        return true;
    case HELLO_MALFORMED:
        return false;
    case HELLO_NAMELESS:
        if (!relay->host->literal)
            return false;
        break;
    case HELLO_NAMED:
        if (!host_equal(&name, relay->host))
            return false;
        break;
    case HELLO_NOT_TLS:
        break;
    }
    relay->hello_passed = true;
    send_data(relay, MEASURE_UPLOAD, buffer_slice(&relay->hello));
    buffer_free(&relay->hello);
    return true;
}

static bool end_upload(struct relay *relay, struct part end)
{
    CLEANUP(head_free_at) struct head *trailers = end.head;
    if (trailers && trailers->count) {
        inject_clean_trailers(&relay->tenant->sandbox->secrets, relay->grants, relay->host,
                              trailers);
        forget_body(relay);
    }
    /* One byte may be another protocol's whole say. More is a hello that was never finished. */
    if (buffer_length(&relay->hello) > 1)
        return false;
    if (buffer_length(&relay->hello))
        send_data(relay, MEASURE_UPLOAD, buffer_slice(&relay->hello));
    if (!has_overrun(relay))
        stream_send(relay->origin, &end);
    relay->up = LEG_DONE;
    return true;
}

static enum relay_result move_up(struct relay *relay)
{
    enum relay_result result = RELAY_STILL;
    while (relay->up == LEG_FLOWING) {
        enum room room = stream_room(relay->origin);
        if (room == ROOM_NEVER)
            relay->up = LEG_ABANDONED;
        if (room != ROOM_FREE)
            break;

        struct part part = stream_receive(relay->client);
        bool passed = true;
        if (part.kind == PART_NONE)
            return splice_data(relay, MEASURE_UPLOAD, result);
        if (part.kind == PART_END)
            passed = end_upload(relay, part);
        else if (part.kind != PART_DATA)
            return blame_client(relay, part);
        else if (relay->tunnel && !relay->hello_passed)
            passed = screen_hello(relay, part.data);
        else
            send_data(relay, MEASURE_UPLOAD, part.data);
        if (has_overrun(relay))
            return RELAY_FAILED;
        if (!passed)
            return give_up(relay, REASON_HOST_MISMATCH,
                           (struct part){.fault = "its TLS hello does not name the tunnel's host"});
        result = RELAY_MOVED;
    }
    return result;
}

static void note_reply(struct relay *relay, const struct head *reply)
{
    forget_body(relay);
    relay->sized = reply->body == BODY_SIZED;
    relay->length = reply->length;
    relay->grpc = reply->status == 200 && reply->body == BODY_STREAMED && head_is_grpc(reply);
    if (reply->status >= 200 || reply->websocket)
        relay->status = reply->status;
    if (reply->websocket) {
        relay->tunnel = relay->hello_passed = true;
        relay->up = LEG_FLOWING;
    }
}

static enum relay_result move_down(struct relay *relay)
{
    enum relay_result result = RELAY_STILL;
    while (relay->down == LEG_FLOWING) {
        enum room room = stream_room(relay->client);
        if (room == ROOM_NEVER)
            return blame_client(relay,
                                (struct part){.kind = PART_CUT, .fault = "it reads no more"});
        if (room == ROOM_FULL)
            break;

        struct part part = stream_receive(relay->origin);
        CLEANUP(head_free_at) struct head *head = part.head;
        if (part.kind == PART_NONE)
            return splice_data(relay, MEASURE_DOWNLOAD, result);
        if (part.kind != PART_HEAD && part.kind != PART_DATA && part.kind != PART_END)
            return give_up(relay, REASON_UPSTREAM_ERROR, part);

        if (part.kind == PART_DATA)
            send_data(relay, MEASURE_DOWNLOAD, part.data);
        else
            stream_send(relay->client, &part);
        if (has_overrun(relay))
            return RELAY_FAILED;
        if (part.kind == PART_HEAD)
            note_reply(relay, head);
        if (part.kind == PART_END)
            relay->down = LEG_DONE;
        result = RELAY_MOVED;
    }
    return result;
}

/* A client that leaves while it waits should not keep the origin working. */
static enum relay_result watch_client(struct relay *relay, enum relay_result otherwise)
{
    struct part part = stream_receive(relay->client);
    relay->client_silent = part.kind == PART_SILENT;
    return part.kind == PART_CUT ? blame_client(relay, part) : otherwise;
}

enum relay_result relay_run(struct relay *relay)
{
    bool was_tunnel = relay->tunnel;
    bool was_answered = relay->down == LEG_DONE;
    consider_splicing(relay);
    enum relay_result up = move_up(relay);
    if (up == RELAY_FAILED && was_answered && relay->reason == REASON_CLIENT_CLOSED &&
        stream_room(relay->client) == ROOM_NEVER)
        return RELAY_FINISHED; /* as a gRPC client does, once it has its status */
    enum relay_result down = up == RELAY_FAILED ? up : move_down(relay);
    if (down == RELAY_FINISHED)
        return down;
    /* A WebSocket's first frames may have been waiting behind its handshake. */
    if (down == RELAY_FAILED || (relay->tunnel != was_tunnel && move_up(relay) == RELAY_FAILED))
        return RELAY_FAILED;

    /* An origin that has already said yes may still want the body. One that said no does not. */
    if (relay->down == LEG_DONE && (relay->up != LEG_FLOWING || relay->status >= 300 ||
                                    stream_room(relay->client) == ROOM_NEVER))
        return RELAY_FINISHED;
    enum relay_result result = LARGER(up, down);
    return relay->up == LEG_DONE && !relay->tunnel ? watch_client(relay, result) : result;
}

void relay_resend(struct relay *relay)
{
    if (buffer_length(&relay->body))
        stream_send(relay->origin,
                    &(struct part){.kind = PART_DATA, .data = buffer_slice(&relay->body)});
    if (relay->up == LEG_DONE)
        stream_send(relay->origin, &(struct part){.kind = PART_END});
    else
        relay->up = LEG_FLOWING;
}

void relay_free(struct relay *relay)
{
    buffer_free(&relay->body);
    buffer_free(&relay->hello);
}
