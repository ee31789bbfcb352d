#include "proxy/worker/exchange_state.h"
#include "proxy/worker/worker.h"

#define PORTION (64 * KIB)
#define CONTENT_TOO_LARGE 413

static struct held_body *held_of(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct held_body, stream);
}

void held_body_free(struct held_body *held)
{
    if (held->size)
        held->tenant->held_bytes -= held->size;
    held->size = 0;
    buffer_free(&held->bytes);
    head_free(TAKE(held->trailers));
}

static struct part receive(struct stream *stream)
{
    struct held_body *held = held_of(stream);
    if (held->state == HELD_NO_MORE)
        return stream_receive(held->client);
    struct slice data = slice_first(buffer_slice(&held->bytes), PORTION);
    buffer_consume(&held->bytes, data.length);
    if (data.length)
        return (struct part){.kind = PART_DATA, .data = data};

    struct part end = {.kind = PART_END, .head = TAKE(held->trailers)};
    held_body_free(held);
    held->state = HELD_NO_MORE;
    return end;
}

static enum room room(const struct stream *stream)
{
    return stream_room(held_of(stream)->client);
}

static void send_part(struct stream *stream, const struct part *part)
{
    stream_send(held_of(stream)->client, part);
}

static void release(struct stream *stream, struct task *heir)
{
    stream_release(held_of(stream)->client, heir);
}

static enum stage refuse_for_size(struct exchange *exchange)
{
    refuse(exchange, REASON_BAD_REQUEST,
           "To sign this request the proxy must hold its body, and it holds at most %zu MiB. Send "
           "the body's SHA-256 in the header " SIGV4_PAYLOAD ", or upload it through S3.",
           HELD_BODY_MAX / MIB);
    exchange->refusal.status = CONTENT_TOO_LARGE;
    return STAGE_RECORD;
}

/* No origin has been asked yet, so a client that waits to be invited is invited by us. */
static void invite_body(struct head *request, struct stream *client)
{
    for (size_t i = 0; i < request->count; i++) {
        if (!slice_is_nocase(request->fields[i].name, "Expect") ||
            !slice_is_nocase(request->fields[i].value, "100-continue"))
            continue;
        struct head reply = {.status = 100, .phrase = SLICE("Continue")};
        stream_send(client, &(struct part){.kind = PART_HEAD, .head = &reply});
        head_remove(request, i);
        return;
    }
}

static enum stage stand_in_for_client(struct exchange *exchange, struct head *trailers)
{
    static const struct stream_methods methods = {
        .receive = receive, .room = room, .send = send_part, .release = release};
    struct held_body *held = &exchange->held;
    held->state = HELD_WHOLE;
    held->hash = sigv4_hash_body(buffer_slice(&held->bytes));
    held->trailers = trailers;
    held->stream.methods = &methods;
    exchange->relay.client = &held->stream;
    return STAGE_DECIDE_ON_ADDRESSES; /* again, as the policy may have changed meanwhile */
}

enum stage hold_body(struct exchange *exchange)
{
    struct held_body *held = &exchange->held;
    if (exchange->request->length > HELD_BODY_MAX)
        return refuse_for_size(exchange);
    if (held->state == HELD_NOTHING) {
        *held = (struct held_body){
            .state = HELD_PART, .client = exchange->relay.client, .tenant = exchange->tenant};
        invite_body(exchange->request, held->client);
        timer_set_in(&exchange->timer, worker.settings.timeouts.idle);
    }

    struct part part;
    while ((part = stream_receive(held->client)).kind == PART_DATA) {
        if (held->size + part.data.length > HELD_BODY_MAX)
            return refuse_for_size(exchange);
        if (held->tenant->held_bytes + part.data.length > HELD_BODIES_MAX)
            return refuse(exchange, REASON_OVERLOADED,
                          "Too many of this sandbox's bodies are waiting to be signed. Try again.");
        buffer_add(&held->bytes, part.data);
        held->size += part.data.length;
        held->tenant->held_bytes += part.data.length;
        timer_set_in(&exchange->timer, worker.settings.timeouts.idle);
    }
    if (part.kind == PART_END)
        return stand_in_for_client(exchange, part.head);
    if (part.kind != PART_NONE)
        return refuse_for_fault(
            exchange, part.kind == PART_MALFORMED ? REASON_BAD_REQUEST : REASON_CLIENT_CLOSED,
            part);
    return timer_is_due(&exchange->timer)
               ? refuse(exchange, REASON_TIMEOUT, "The rest of the body did not come in time.")
               : STAGE_HOLD_BODY;
}
