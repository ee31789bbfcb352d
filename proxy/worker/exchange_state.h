/*
 * The inside of an exchange, for exchange.c, which runs it, revoke.c, which cuts it short, and
 * outcome.c, which ends it.
 */
#pragma once

#include "policy/decide.h"
#include "proxy/net/dial.h"
#include "proxy/worker/approval.h"
#include "proxy/worker/crossing.h"
#include "proxy/worker/exchange.h"
#include "proxy/worker/forward.h"
#include "proxy/worker/held_body.h"
#include "proxy/worker/masking.h"
#include "proxy/worker/refusal.h"
#include "proxy/worker/relay.h"
#include "proxy/worker/scout.h"

enum stage {
    STAGE_IDENTIFY,
    STAGE_PARSE,
    STAGE_ADMIT,
    STAGE_DECIDE_ON_NAME,
    STAGE_RESOLVE,
    STAGE_DECIDE_ON_ADDRESSES,
    STAGE_AWAIT_APPROVAL,
    STAGE_HOLD_BODY,
    STAGE_AWAIT_SCOUT,
    STAGE_DIAL,
    STAGE_VERIFY,
    STAGE_INJECT,
    STAGE_STREAM,
    STAGE_RECORD,
};

struct exchange {
    enum stage stage; /* the next to run; what the earlier ones set is valid */
    struct task task;
    struct timer timer;
    LIST_ENTRY(exchange) link, of_caller;

    struct caller *caller;
    struct head *request;     /* NULL if it was malformed */
    struct buffer host_field; /* for a request that came without one */
    struct tenant *tenant;    /* its caller's, once it is identified */
    enum {
        SEAT_NONE,
        SEAT_CALLERS,
        SEAT_EXTRA
    } seat;
    uint64_t id;
    int64_t began, progressed;

    struct policy *policy; /* pinned: the decision points into it */
    struct question question;
    struct decision decision;
    bool decided;
    struct approval *approval; /* NULL unless an ask rule has held it */

    struct turn lookup_turn;
    struct lookup lookup;
    struct dial *dial;         /* for a direct passage */
    struct crossing *crossing; /* for any other */
    struct forward forward;
    struct address address;
    bool has_address; /* the one that is connected, or that was refused */
    bool unresolved;  /* the name is left to the parent, and `address` means nothing */
    enum passage passage;
    struct upstream *upstream;
    struct scout scout;
    bool reused, has_waited, needs_http1;
    bool needs_new; /* connection, as one from the pool has failed it */
    unsigned tries;

    struct held_body held;
    struct injection injection;
    struct stream *origin; /* the upstream's; the relay may have it through others */
    struct masking *masking;
    unsigned echoes_noted;
    struct relay relay;
    bool opening_recorded;
    bool intercepted; /* a CONNECT whose requests become exchanges of their own */

    struct refusal refusal; /* its reason is set once the exchange has gone wrong */
};

/* Asks the policy that is in force now, and makes a decision the exchange's own. */
void exchange_judge(struct exchange *exchange, const struct address *address,
                    struct decision *decision);
void exchange_adopt(struct exchange *exchange, const struct decision *decision,
                    const struct address *address);
bool exchange_may_dial(const struct exchange *exchange, const struct decision *decision);

/* The stage, in approval.c, for a request that an ask rule holds. */
enum stage await_approval(struct exchange *exchange);

/* The stage, in held_body.c, for a request whose signature needs its body. */
enum stage hold_body(struct exchange *exchange);

/* All that are under way in this worker. */
extern LIST_HEAD(exchange_list, exchange) exchanges;

/* Each notes why the exchange goes no further, and returns STAGE_RECORD. */
enum stage refuse(struct exchange *exchange, enum reason reason, const char *format, ...)
    PRINTF_LIKE(3, 4);
enum stage refuse_as_decided(struct exchange *exchange);
enum stage refuse_for_standing(struct exchange *exchange); /* of a sandbox paused or gone */
enum stage refuse_for_limit(struct exchange *exchange, struct shortfall shortfall);
enum stage refuse_for_fault(struct exchange *exchange, enum reason reason, struct part fault);

/* Tells the client of a refusal, unless a reply has begun or there is nobody to tell. */
void exchange_send_refusal(struct exchange *exchange);

void exchange_record_opening(struct exchange *exchange);
void exchange_note_echoes(struct exchange *exchange); /* at once: a stream may never end */
void exchange_record_end(const struct exchange *exchange);
