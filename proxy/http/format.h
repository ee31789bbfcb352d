/* Writes HTTP/1.1. Nothing that frames a message is ever copied from the peer who sent it. */
#pragma once

#include "common/buffer.h"
#include "common/head.h"

struct framing {
    bool chunked;
    bool last_on_connection;
    bool empty; /* and no field says so */
};

/* A request's target is written without its host, as for an origin. */
void format_head(struct buffer *out, const struct head *head, struct framing framing);

void format_chunk(struct buffer *out, struct slice data);

/* `trailers` may be NULL. */
void format_last_chunk(struct buffer *out, const struct head *trailers);
