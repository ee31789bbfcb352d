#include "proxy/worker/masking.h"

#include "proxy/http/inflate.h"
#include "proxy/http/messages.h"
#include "secrets/mask.h"

#include <stdlib.h>

struct masking {
    struct stream stream, *origin;
    struct mask *mask;
    unsigned count;

    bool inflates;
    struct inflater inflater;
    struct messages messages;

    /* The open tail of what has been passed on, and then what is held. */
    struct buffer text;
    size_t passed;
    struct part last; /* the end, once it has come; it follows what is held */

    /* Only time without news from the origin counts, or a client that stalls could split a secret.
     */
    struct timer timer;
    int64_t starved_at, waited;
    bool overdue;
};

static struct masking *own(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct masking, stream);
}

static bool offers_only_known(struct slice list)
{
    for (struct slice offer; http_list_next(&list, &offer);) {
        struct slice coding = slice_trim(slice_first(offer, slice_find(offer, ';')));
        if (!inflater_knows(coding) && !slice_is_nocase(coding, "identity"))
            return false;
    }
    return true;
}

void masking_limit_codings(struct head *request)
{
    for (size_t i = request->count; i-- > 0;) {
        struct field *field = &request->fields[i];
        if (slice_is_nocase(field->name, "Accept-Encoding") && !offers_only_known(field->value))
            field->value =
                slice_contains(field->value, SLICE("gzip")) ? SLICE("gzip") : SLICE("identity");
        else if (slice_is_nocase(field->name, "grpc-accept-encoding"))
            field->value = SLICE("identity");
        else if (slice_is_nocase(field->name, "Sec-WebSocket-Extensions"))
            head_remove(request, i);
    }
}

/* The head owns its text, so it may be written to. */
static void mask_slice(struct masking *masking, struct slice text)
{
    if (text.length >= MASKED_LENGTH_MIN)
        masking->count += mask_apply(masking->mask, (char *)text.data, text.length);
}

/* gRPC drops a call's status if its binary metadata does not decode, so there it becomes zeroes. */
static void keep_base64(struct slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] == MASK_CHARACTER)
            ((char *)text.data)[i] = 'A';
}

static void mask_head(struct masking *masking, const struct head *head)
{
    mask_slice(masking, head->phrase);
    for (size_t i = 0; i < head->count; i++) {
        mask_slice(masking, head->fields[i].name);
        unsigned before = masking->count;
        mask_slice(masking, head->fields[i].value);
        if (masking->count > before && slice_ends_with(head->fields[i].name, SLICE("-bin")))
            keep_base64(head->fields[i].value);
    }
}

/* How many codings the body has, or a negative number if one cannot be undone. */
static int count_codings(const struct head *reply)
{
    int count = 0;
    for (const struct field *field = reply->fields; field < reply->fields + reply->count; field++) {
        bool of_content = slice_is_nocase(field->name, "Content-Encoding");
        if (!of_content && !slice_is_nocase(field->name, "grpc-encoding") &&
            !slice_is_nocase(field->name, "Sec-WebSocket-Extensions"))
            continue;
        for (struct slice list = field->value, coding; http_list_next(&list, &coding);) {
            if (slice_is_nocase(coding, "identity") || slice_is_nocase(coding, "aws-chunked"))
                continue;
            if (!of_content || !inflater_knows(coding))
                return -1;
            count++;
        }
    }
    return count;
}

static void describe_as_decoded(struct head *reply)
{
    static const char *const untrue[] = {"Content-Encoding", "Content-Length", "Content-MD5",
                                         "Content-Digest",   "Repr-Digest",    "Digest",
                                         "Accept-Ranges"};
    for (size_t i = reply->count; i-- > 0;) {
        bool is_untrue = false;
        for (size_t k = 0; k < COUNT_OF(untrue); k++)
            is_untrue |= slice_is_nocase(reply->fields[i].name, untrue[k]);
        if (is_untrue)
            head_remove(reply, i);
    }
    if (reply->body == BODY_SIZED)
        reply->body = BODY_STREAMED;
}

static struct part unreadable(const char *why)
{
    return (struct part){.kind = PART_MALFORMED, .fault = why};
}

static struct part take_head(struct masking *masking, struct part part)
{
    struct head *reply = part.head;
    int codings = reply->body != BODY_NONE || reply->websocket ? count_codings(reply) : 0;
    if (codings < 0 || codings > 1 || (codings && (reply->status == 206 || reply->websocket))) {
        head_free(reply);
        return unreadable("it is compressed in a way that cannot be searched for the secret, which "
                          "takes a rule with \"mask: false\"");
    }
    masking->inflates = codings > 0;
    if (masking->inflates)
        describe_as_decoded(reply);
    masking->messages.kind = reply->websocket      ? MESSAGES_WEBSOCKET
                             : head_is_grpc(reply) ? MESSAGES_GRPC
                                                   : MESSAGES_NONE;
    mask_head(masking, reply);
    return part;
}

/* Passes on all but the last `held` bytes. */
static struct part pass(struct masking *masking, size_t held)
{
    struct slice text = buffer_slice(&masking->text);
    struct slice data = slice_after(slice_first(text, text.length - held), masking->passed);
    masking->passed += data.length;
    return (struct part){.kind = data.length ? PART_DATA : PART_NONE, .data = data};
}

/* The text has grown from `old_length`. */
static struct part take_text(struct masking *masking, size_t old_length)
{
    struct slice text = buffer_slice(&masking->text);
    masking->count += mask_apply(masking->mask, (char *)text.data, text.length);
    bool at_end = messages_end_with(&masking->messages, slice_after(text, old_length));
    struct part part = pass(masking, at_end ? 0 : mask_open_tail(masking->mask, text));
    if (masking->starved_at)
        masking->waited += clock_steady() - masking->starved_at;
    masking->starved_at = 0;
    if (masking->passed >= old_length) /* all that was held has gone */
        masking->waited = 0;
    return part;
}

/* What has been passed on is kept for as long as a secret could have begun in it. */
static void forget_passed(struct masking *masking)
{
    size_t length = buffer_length(&masking->text);
    size_t forgotten = SMALLER(
        masking->passed, length - mask_open_tail(masking->mask, buffer_slice(&masking->text)));
    buffer_consume(&masking->text, forgotten);
    masking->passed -= forgotten;
}

/* The loop gets one more turn after the time is up, in case it was we who were slow. */
static struct part wait_for_more(struct masking *masking)
{
    if (masking->passed == buffer_length(&masking->text)) {
        if (!masking->passed)
            buffer_free(&masking->text);
        return (struct part){.kind = PART_NONE};
    }
    if (!masking->starved_at) {
        masking->starved_at = clock_steady();
        masking->overdue = false;
        timer_set(&masking->timer,
                  masking->starved_at +
                      SMALLER(MASKING_SILENCE_MAX, MASKING_HOLD_MAX - masking->waited));
    } else if (timer_is_due(&masking->timer) && masking->overdue) {
        masking->starved_at = masking->waited = 0;
        return pass(masking, 0);
    } else if (timer_is_due(&masking->timer)) {
        masking->overdue = true;
        timer_set_in(&masking->timer, 1);
    }
    return (struct part){.kind = PART_NONE};
}

static struct part take_end(struct masking *masking, struct part end)
{
    if (end.head)
        mask_head(masking, end.head);
    if (!inflater_is_whole(&masking->inflater)) {
        head_free(end.head);
        return unreadable("its compressed body stops short");
    }
    struct part rest = pass(masking, 0);
    if (rest.kind == PART_NONE)
        return end;
    masking->last = end;
    return rest;
}

static struct part receive(struct stream *stream)
{
    struct masking *masking = own(stream);
    struct part part = masking->last;
    masking->last = (struct part){.kind = PART_NONE};
    while (part.kind == PART_NONE) {
        forget_passed(masking);
        size_t length = buffer_length(&masking->text);
        if (masking->inflates && !inflater_read(&masking->inflater, &masking->text))
            return unreadable("its compressed body is damaged");
        if (buffer_length(&masking->text) == length) {
            part = stream_receive(masking->origin);
            if (part.kind != PART_DATA)
                return part.kind == PART_NONE   ? wait_for_more(masking)
                       : part.kind == PART_HEAD ? take_head(masking, part)
                       : part.kind == PART_END  ? take_end(masking, part)
                                                : part;
            if (masking->inflates)
                inflater_feed(&masking->inflater, part.data);
            else
                buffer_add(&masking->text, part.data);
        }
        part = buffer_length(&masking->text) > length ? take_text(masking, length)
                                                      : (struct part){.kind = PART_NONE};
    }
    return part;
}

static enum room room(const struct stream *stream)
{
    return stream_room(own(stream)->origin);
}

static void send_part(struct stream *stream, const struct part *part)
{
    stream_send(own(stream)->origin, part);
}

struct masking *masking_new(struct stream *origin, struct slice secrets, struct task *task)
{
    static const struct stream_methods methods = {
        .receive = receive, .room = room, .send = send_part};
    struct mask *mask = mask_new(secrets);
    if (!mask)
        return NULL;
    struct masking *masking = allocate(sizeof *masking);
    masking->stream.methods = &methods;
    masking->origin = origin;
    masking->mask = mask;
    timer_init(&masking->timer, task);
    return masking;
}

void masking_free(struct masking *masking)
{
    if (!masking)
        return;
    timer_stop(&masking->timer);
    mask_free(masking->mask);
    inflater_free(&masking->inflater);
    buffer_free(&masking->text);
    head_free(masking->last.head);
    free(masking);
}

struct stream *masking_stream(struct masking *masking)
{
    return &masking->stream;
}

unsigned masking_count(const struct masking *masking)
{
    return masking ? masking->count : 0;
}
