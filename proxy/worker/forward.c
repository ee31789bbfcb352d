#include "proxy/worker/forward.h"

#include "proxy/worker/crossing.h"
#include "proxy/worker/worker.h"

static struct forward *forward_of(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct forward, stream);
}

static void send_request(struct forward *forward, const struct head *request)
{
    SCOPED_BUFFER(url);
    struct slice target = request->url.target;
    buffer_add(&url, SLICE("http://"));
    authority_format(&url, forward->to, scheme_port(SCHEME_HTTP));
    /* RFC 9112, section 3.2.4: "OPTIONS *" is a URL with no path. */
    if (!slice_is(target, "*")) {
        slice_skip(&target, SLICE("/"));
        buffer_add_char(&url, '/');
        buffer_add(&url, target);
    }

    CLEANUP(head_free_at) struct head *head = head_derive(request, request->count + 1);
    head->url.target = buffer_slice(&url);
    for (size_t i = 0; i < request->count; i++)
        head_add(head, request->fields[i]);
    struct slice credentials = buffer_slice(&worker.parent_login);
    forward->sent_password = credentials.length > 0;
    if (forward->sent_password)
        head_add(head, (struct field){SLICE("Proxy-Authorization"), credentials,
                                      FIELD_PROXY_AUTHORIZATION, true});
    stream_send(forward->parent, &(struct part){.kind = PART_HEAD, .head = head});
}

static void send_part(struct stream *stream, const struct part *part)
{
    if (part->kind == PART_HEAD)
        send_request(forward_of(stream), part->head);
    else
        stream_send(forward_of(stream)->parent, part);
}

static bool is_parents_own(const struct head *reply)
{
    for (const struct field *field = reply->fields; field < reply->fields + reply->count; field++)
        if (slice_is_nocase(field->name, "X-Squid-Error") ||
            (slice_is_nocase(field->name, "Proxy-Status") &&
             slice_contains(field->value, SLICE("error="))))
            return true;
    return reply->status == PROXY_AUTHENTICATION_REQUIRED;
}

/* Leaves what a client acts on. */
static void withhold_text(struct head *reply)
{
    static const struct slice kept = SLICE("Allow, Content-Range, Retry-After, WWW-Authenticate");
    for (size_t i = reply->count; i-- > 0;)
        if (!http_list_has(kept, reply->fields[i].name))
            head_remove(reply, i);
    head_add(reply,
             (struct field){SLICE("Content-Length"), SLICE("0"), FIELD_CONTENT_LENGTH, false});
    reply->phrase = SLICE("(eclusa: its text is withheld, as it may be the upstream proxy's)");
    reply->body = BODY_NONE;
    reply->length = 0;
}

static struct part receive(struct stream *stream)
{
    struct forward *forward = forward_of(stream);
    if (forward->withholding)
        return (struct part){.kind = PART_END};
    struct part part = stream_receive(forward->parent);
    if (part.kind != PART_HEAD || part.head->status < 400)
        return part;

    if (is_parents_own(part.head)) {
        forward->refusal = part.head->status;
        head_free(part.head);
        return (struct part){.kind = PART_CUT, .fault = "the upstream proxy refused it"};
    }
    forward->withholding = forward->sent_password;
    if (forward->withholding)
        withhold_text(part.head);
    return part;
}

static enum room room(const struct stream *stream)
{
    return stream_room(forward_of(stream)->parent);
}

struct stream *forward_start(struct forward *forward, struct stream *parent,
                             const struct authority *to)
{
    static const struct stream_methods methods = {
        .receive = receive, .room = room, .send = send_part};
    *forward = (struct forward){.stream.methods = &methods, .parent = parent, .to = to};
    return &forward->stream;
}
