/*
 * What is known of a client's connection, and its standing with its sandbox.
 *
 * A connection has a seat once it counts against a sandbox's limit and share. Until then it is a
 * stranger, and the oldest strangers make way when descriptors run short. So neither one sandbox's
 * connections nor anyone's slow heads can keep another sandbox out.
 */
#pragma once

#include "proxy/worker/identity.h"

struct caller {
    struct peer peer;
    struct task *task;               /* posted when an exchange has ended, or it is dismissed */
    LIST_HEAD(, exchange) exchanges; /* under way */

    struct tenant *tenant; /* whose it last turned out to be, or NULL */
    bool identified;       /* and that now holds for every request on it */
    bool seated;
    bool seat_in_use; /* by one of its exchanges */
    bool dismissed;   /* it is to close, once its exchanges have ended */

    /* Set by a CONNECT that is to be inspected, for the requests inside it. */
    bool inspected;
    struct authority target;
    enum scheme scheme; /* by what the client then spoke */

    bool multiplexed;  /* it speaks HTTP/2 */
    bool to_host_port; /* so its TLS may ask for any name, or none */
    bool opaque;       /* it has shown that it speaks neither TLS nor HTTP */

    LIST_ENTRY(caller) of_tenant;
    TAILQ_ENTRY(caller) of_strangers;
};

/* `caller` is all zeroes. `owner` is the sandbox whose own listener it came to, or NULL. */
void caller_arrive(struct caller *caller, const struct sockaddr *name, struct tenant *owner,
                   struct task *task);
void caller_leave(struct caller *caller);

/* Makes it the sandbox's, and gives it a seat if there is one. */
void caller_join(struct caller *caller, struct tenant *tenant);

/* Returns why it has no seat, or REASON_NONE. For REASON_RATE_LIMITED, says which limit. */
enum reason caller_seat(struct caller *caller, struct shortfall *shortfall);

/* A stream beside another may need an origin connection of its own, so it counts in the share. */
MUST_USE bool seat_take_extra(struct tenant *tenant);
void seat_return_extra(struct tenant *tenant);

/* The oldest that has no exchange, or NULL. A worker with one sandbox has nobody to make way for.
 */
struct caller *callers_choose_stranger(void);
