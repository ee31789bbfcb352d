/*
 * A request's body, read whole before its head goes anywhere, because a signature in the head must
 * cover it. It then stands in for the client's stream, and gives the body again at the origin's
 * pace.
 */
#pragma once

#include "proxy/http/stream.h"
#include "proxy/worker/tenant.h"
#include "secrets/sigv4.h"

#define HELD_BODY_MAX (16 * MIB)
#define HELD_BODIES_MAX (64 * MIB) /* for one sandbox, in one worker */

/* All zeroes is one that is not in use. */
struct held_body {
    enum {
        HELD_NOTHING,
        HELD_PART,
        HELD_WHOLE,
        HELD_NO_MORE /* it has all been given again */
    } state;
    struct stream stream, *client;
    struct tenant *tenant;
    struct buffer bytes;
    size_t size; /* which counts against the tenant until the bytes are freed */
    struct body_hash hash;
    struct head *trailers;
};

/* NULL unless the whole body has been read. */
static inline const struct body_hash *held_body_hash(const struct held_body *held)
{
    return held->state >= HELD_WHOLE ? &held->hash : NULL;
}

void held_body_free(struct held_body *held);
