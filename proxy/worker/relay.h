/*
 * Moves the rest of a request to the origin and the reply to the client, both at once, and never
 * faster than the receiving side takes it. It holds no bytes itself, except the start of a tunnel
 * while it might be a TLS hello, and a short body that the origin may yet turn away unread.
 */
#pragma once

#include "common/reason.h"
#include "proxy/http/stream.h"
#include "proxy/worker/tenant.h"
#include "secrets/inject.h"

#define KEPT_BODY_MAX (256 * KIB)

enum leg {
    LEG_FLOWING,
    LEG_DONE,
    LEG_ABANDONED, /* the origin takes no more of the request */
};

struct relay {
    struct stream *client, *origin;
    const struct host *host;
    struct tenant *tenant;       /* whose budgets pay for the bytes */
    const struct grants *grants; /* for cleaning the request's trailers */
    bool tunnel; /* bytes pass both ways unread: after a CONNECT, or a WebSocket's handshake */

    enum leg up, down;
    unsigned status; /* of the head that the client has been sent; 0 before that */
    uint64_t bytes_up, bytes_down;
    bool sized; /* the reply's body is of `length` bytes */
    uint64_t length;
    bool client_silent; /* it has closed its side, and may have gone */

    bool keeps_body; /* `body` is all that has gone up */
    struct buffer body;
    bool grpc; /* the reply is gRPC's, whose trailers can tell of a failure */

    bool spliced; /* if it can be */
    bool hello_passed;
    struct buffer hello;

    /* After RELAY_FAILED. */
    enum reason reason;
    struct part fault;
    struct shortfall shortfall; /* for REASON_BUDGET_SPENT */
};

enum relay_result {
    RELAY_STILL, /* nothing moved */
    RELAY_MOVED,
    RELAY_FINISHED,
    RELAY_FAILED,
};

/* Moves all that can move now. */
MUST_USE enum relay_result relay_run(struct relay *relay);
/* Sends a new origin, after the head, what the last one had been sent. */
void relay_resend(struct relay *relay);

void relay_free(struct relay *relay);
