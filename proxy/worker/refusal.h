/*
 * Our own replies to requests that go no further. Clients differ in what they show a person, so the
 * reason stands three times: in the status line, in Proxy-Status and in the body.
 */
#pragma once

#include "common/reason.h"
#include "proxy/http/stream.h"

struct refusal {
    enum reason reason;
    unsigned status;
    struct buffer message; /* for the agent: what was refused, and what its operator can run */
    const char *preset;    /* that would lift the refusal, or NULL */
    struct buffer advice;  /* for the operator: a command that would lift it, or else show why */
    int64_t retry_seconds; /* after which time will lift it, or 0 */
};

void refusal_send(struct stream *client, const struct refusal *refusal);
/* A gRPC client shows only a gRPC status, which can also end a reply that has begun. */
void refusal_send_grpc(struct stream *client, const struct refusal *refusal, bool has_begun);

void refusal_free(struct refusal *refusal);
