#include "proxy/worker/doorway.h"

#include "proxy/net/socks.h"

static struct doorway *doorway_of(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct doorway, stream);
}

static struct stream *inner(const struct stream *stream)
{
    return &doorway_of(stream)->http1->stream;
}

static void watch(struct stream *stream, struct task *task)
{
    stream_watch(inner(stream), task);
}

static struct part receive(struct stream *stream)
{
    return doorway_of(stream)->open ? stream_receive(inner(stream))
                                    : (struct part){.kind = PART_NONE};
}

static enum room room(const struct stream *stream)
{
    return stream_room(inner(stream));
}

static enum socks_reply socks_reply_for(unsigned status)
{
    if (status == 200)
        return SOCKS_SUCCEEDED;
    if (status == 502 || status == 504)
        return SOCKS_HOST_UNREACHABLE;
    return status < 500 ? SOCKS_NOT_ALLOWED : SOCKS_FAILED;
}

/* A client that believes itself connected can be told of a refusal only by a reset. */
static void send_part(struct stream *stream, const struct part *part)
{
    struct doorway *doorway = doorway_of(stream);
    if (part->kind == PART_HEAD) {
        doorway->open = part->head->status == 200;
        if (doorway->socks)
            socks_write_reply(connection_output(doorway->http1->connection, false),
                              socks_reply_for(part->head->status));
    } else if (doorway->open || (doorway->socks && part->kind == PART_END)) {
        stream_send(inner(stream), part);
    }
}

static struct connection *tunnel(const struct stream *stream)
{
    return stream_tunnel(inner(stream));
}

struct part doorway_start(struct doorway *doorway, struct http1 *http1, bool socks,
                          const struct authority *to)
{
    static const struct stream_methods methods = {watch, receive, room, send_part, watch, tunnel};
    *doorway = (struct doorway){.stream.methods = &methods, .http1 = http1, .socks = socks};
    http1_start(http1, http1->connection, PEER_CLIENT);
    http1_become_tunnel(http1);

    SCOPED_BUFFER(text);
    authority_format(&text, to, 0);
    struct slice authority = buffer_slice(&text);
    struct head *request = head_new(0, &authority);
    request->method = SLICE("CONNECT");
    request->url = (struct url){SCHEME_TCP, authority, SLICE("")};
    return (struct part){.kind = PART_HEAD, .head = request};
}
