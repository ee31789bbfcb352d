/*
 * The path of a request:
 *
 *     identify, parse, admit, decide on the name, resolve, decide on the addresses,
 *     dial, verify TLS, inject, stream and mask, record
 *
 * Each stage is a function that returns the next stage, or its own if it has to wait.
 */
#include "proxy/net/socket.h"
#include "proxy/worker/exchange_state.h"
#include "proxy/worker/record.h"
#include "proxy/worker/worker.h"

#include <errno.h>

/* An exchange that lasts this long gets an opening record. */
#define LONG_EXCHANGE (5 * SECOND)

/*
 * How long a client that has closed its side is taken to be listening still. Once the reply has
 * begun, writing it shows whether the client has gone.
 */
#define SILENT_CLIENT_TIME (3 * SECOND)

#define TRIES_MAX 4

struct exchange_list exchanges;

static const char *host_of(const struct exchange *exchange)
{
    return exchange->question.to.host.name;
}

static enum stage identify_sandbox(struct exchange *exchange)
{
    struct caller *caller = exchange->caller;
    if (!exchange->tenant)
        exchange->tenant =
            identify_by_header(&caller->peer, exchange->request->proxy_authorization);
    if (exchange->tenant) {
        caller_join(caller, exchange->tenant);
        return STAGE_PARSE;
    }

    const struct url *url = &exchange->request->url;
    struct authority to;
    struct error unused; /* the host is only for the record */
    if (authority_parse_or(url->authority, scheme_port(url->scheme), &to, &unused)) {
        exchange->question.scheme = url->scheme;
        exchange->question.to = to;
    }
    return refuse(
        exchange, REASON_UNIDENTIFIED,
        "The proxy needs a sandbox's name and password, and these are missing, wrong, or not "
        "those of this listener or address. `eclusa env` prints a proxy URL that has them.");
}

/* The one-name rule: wherever else the request names its host, it must be the same. */
static enum stage check_name(struct exchange *exchange, struct slice text, uint16_t implied_port)
{
    const struct authority *to = &exchange->question.to;
    struct authority named;
    struct error error;
    if (!authority_parse_or(text, implied_port, &named, &error))
        return refuse(exchange, REASON_BAD_REQUEST, "%s.", error.message);
    if (host_equal(&named.host, &to->host) && named.port == to->port)
        return STAGE_ADMIT;
    return refuse(exchange, REASON_HOST_MISMATCH,
                  "The request is going to %s port %u, but names %s port %u. Open a connection for "
                  "each host.",
                  to->host.name, to->port, named.host.name, named.port);
}

/* Finds the host, which a CONNECT gave earlier or the request line gives now. */
static enum stage locate(struct exchange *exchange)
{
    const struct url *url = &exchange->request->url;
    struct question *question = &exchange->question;
    struct authority to;
    struct error error;

    if (exchange->caller->inspected) {
        if (url->scheme == SCHEME_TCP)
            return refuse(exchange, REASON_METHOD_NOT_ALLOWED, "A CONNECT cannot hold another.");
        if (url->authority.data && url->scheme != question->scheme)
            return refuse(exchange, REASON_HOST_MISMATCH,
                          "The URL's scheme is not the connection's.");
        return url->authority.data ? check_name(exchange, url->authority, scheme_port(url->scheme))
                                   : STAGE_ADMIT;
    }
    if (!url->authority.data)
        return refuse(exchange, REASON_BAD_REQUEST,
                      "This is a proxy, not a web server: it takes CONNECT, or a whole URL.");
    if (!authority_parse_or(url->authority, scheme_port(url->scheme), &to, &error))
        return refuse(exchange, REASON_BAD_REQUEST, "%s.", error.message);
    if (!to.port)
        return refuse(exchange, REASON_BAD_REQUEST, "A CONNECT needs a port: %s:443.",
                      to.host.name);
    question->scheme = url->scheme;
    question->to = to;
    return STAGE_ADMIT;
}

static enum stage parse(struct exchange *exchange)
{
    struct question *question = &exchange->question;
    struct head *request = exchange->request;
    struct error error;
    enum stage next = locate(exchange);
    if (next == STAGE_RECORD || question->scheme == SCHEME_TCP)
        return next;
    if (!question_set_request(question, request, &error))
        return refuse(exchange, REASON_BAD_REQUEST, "The request is refused: %s.", error.message);

    const struct field *host = head_find(request, FIELD_HOST);
    if (host)
        return check_name(exchange, host->value, question->to.port);

    /* HTTP/1.0 may leave it out, but we speak 1.1 to the origin. */
    authority_format(&exchange->host_field, &question->to, scheme_port(question->scheme));
    head_add(request,
             (struct field){SLICE("Host"), buffer_slice(&exchange->host_field), FIELD_HOST, false});
    return STAGE_ADMIT;
}

static enum stage refuse_for_share(struct exchange *exchange)
{
    return refuse(exchange, REASON_OVERLOADED,
                  "This sandbox holds its whole share of the proxy's connections.");
}

static enum stage take_seat(struct exchange *exchange)
{
    struct caller *caller = exchange->caller;
    if (caller->seat_in_use && !seat_take_extra(exchange->tenant))
        return refuse_for_share(exchange);
    exchange->seat = caller->seat_in_use ? SEAT_EXTRA : SEAT_CALLERS;
    caller->seat_in_use = true;
    return STAGE_DECIDE_ON_NAME;
}

/* A connection that is not admitted does not stay. */
static enum stage admit(struct exchange *exchange)
{
    struct caller *caller = exchange->caller;
    const struct tenant *tenant = exchange->tenant;
    struct shortfall shortfall;
    bool stands = !tenant->gone && !tenant->tenancy.paused;
    enum reason unseated = stands ? caller_seat(caller, &shortfall) : REASON_NONE;
    if (stands && !unseated)
        return take_seat(exchange);

    caller->dismissed = true;
    if (unseated == REASON_OVERLOADED)
        return refuse_for_share(exchange);
    return stands ? refuse_for_limit(exchange, shortfall) : refuse_for_standing(exchange);
}

void exchange_judge(struct exchange *exchange, const struct address *address,
                    struct decision *decision)
{
    tenant_decide(exchange->tenant, &exchange->question, exchange->unresolved ? NULL : address,
                  decision);
    if (exchange->approval)
        approval_apply(exchange, decision);
}

void exchange_adopt(struct exchange *exchange, const struct decision *decision,
                    const struct address *address)
{
    struct policy *previous = exchange->policy;
    exchange->policy = policy_retain(worker.policy);
    policy_release(previous);
    exchange->decision = *decision;
    exchange->decided = true;
    exchange->has_address = address && !exchange->unresolved;
    if (address)
        exchange->address = *address;
}

static bool wants_inspection(const struct exchange *exchange, const struct decision *decision)
{
    return exchange->question.scheme == SCHEME_TCP && decision->verdict == VERDICT_ALLOW &&
           !decision->tunnel;
}

bool exchange_may_dial(const struct exchange *exchange, const struct decision *decision)
{
    return decision->verdict == VERDICT_ALLOW && !wants_inspection(exchange, decision);
}

static void accept_connect(struct exchange *exchange)
{
    struct head reply = {.status = 200, .phrase = SLICE("Connection established")};
    stream_send(exchange->relay.client, &(struct part){.kind = PART_HEAD, .head = &reply});
    exchange->relay.status = reply.status;
}

/* Ends or holds an exchange whose decision does not let it go to an origin. */
static enum stage turn_back(struct exchange *exchange)
{
    if (exchange->decision.verdict == VERDICT_ASK && !exchange->tries)
        return STAGE_AWAIT_APPROVAL;
    bool probe = exchange->question.scheme == SCHEME_TCP &&
                 slice_is(host_name(&exchange->question.to.host), PROBE_HOST);
    if (!wants_inspection(exchange, &exchange->decision) && !probe)
        return refuse_as_decided(exchange);
    if (exchange->caller->opaque) {
        exchange->decision.verdict = VERDICT_DENY;
        exchange->decision.reason = REASON_NOT_ALLOWED;
        return refuse_as_decided(exchange);
    }
    accept_connect(exchange);
    exchange->caller->identified = exchange->caller->inspected = true;
    exchange->caller->target = exchange->question.to;
    exchange->intercepted = true;
    return STAGE_RECORD;
}

/* Only what the policy lets through counts against the rate. */
static bool is_within_limits(struct tenant *tenant, struct shortfall *shortfall)
{
    const struct limits *limits = tenant_limits(tenant);
    for (enum measure budget = MEASURE_UPLOAD; budget <= MEASURE_DOWNLOAD; budget++)
        if (limits->limited[budget] &&
            account_is_spent(tenant->account, limits, budget, clock_wall(), shortfall))
            return false;
    return tenant_take(tenant, MEASURE_REQUESTS, 1, shortfall) == 1;
}

static enum stage decide_on_name(struct exchange *exchange)
{
    struct decision decision;
    struct shortfall shortfall;
    exchange_judge(exchange, NULL, &decision);
    exchange_adopt(exchange, &decision, NULL);
    if (!decision_proceeds(&decision) || wants_inspection(exchange, &decision))
        return turn_back(exchange);
    return is_within_limits(exchange->tenant, &shortfall) ? STAGE_RESOLVE
                                                          : refuse_for_limit(exchange, shortfall);
}

static enum stage resolve(struct exchange *exchange)
{
    exchange->unresolved = parent_resolves(&worker.settings.parent, &exchange->question.to.host);
    if (exchange->unresolved) {
        exchange->lookup.found.count = 1; /* a blank, for whichever the parent finds */
        return STAGE_DECIDE_ON_ADDRESSES;
    }
    if (!turn_take(&exchange->lookup_turn, &exchange->tenant->lookups, &exchange->task))
        return STAGE_RESOLVE;
    if (!exchange->lookup.task)
        lookup_start(&exchange->lookup, &exchange->question.to.host, &exchange->task);
    if (exchange->lookup.waiting)
        return STAGE_RESOLVE;
    turn_end(&exchange->lookup_turn);
    if (!exchange->lookup.found.count)
        return refuse(exchange, REASON_DNS_FAILED, "%s is allowed, but did not resolve: %s.",
                      host_of(exchange), exchange->lookup.failure);
    return STAGE_DECIDE_ON_ADDRESSES;
}

/* A WebSocket takes over a whole connection. In the clear, nothing says what the origin speaks. */
static enum version version_for(const struct exchange *exchange)
{
    if (exchange->request->websocket || exchange->needs_http1)
        return VERSION_1;
    if (exchange->question.scheme == SCHEME_HTTPS)
        return VERSION_EITHER;
    return exchange->caller->multiplexed ? VERSION_2 : VERSION_1;
}

/* A parent would drop a forwarded request's Upgrade, so a WebSocket needs a CONNECT. */
static enum passage passage_to(const struct exchange *exchange, struct address address)
{
    bool plain = exchange->question.scheme == SCHEME_HTTP && !exchange->request->websocket;
    return parent_passage(&worker.settings.parent, &exchange->question.to.host, address, plain);
}

static struct route route_to(const struct exchange *exchange, struct address address)
{
    /* Forwarded requests carry the parent's password, so they share a route with no origin's. */
    static const struct authority nowhere;
    const struct question *question = &exchange->question;
    if (passage_to(exchange, address) == PASSAGE_FORWARDED)
        return (struct route){exchange->tenant->serial, SCHEME_HTTP, &nowhere, {{0}}, VERSION_1};
    return (struct route){exchange->tenant->serial, question->scheme, &question->to, address,
                          version_for(exchange)};
}

static bool is_safe_to_repeat(const struct exchange *exchange)
{
    struct slice method = exchange->request->method;
    return exchange->request->body == BODY_NONE && exchange->question.method_count == 1 &&
           (slice_is(method, "GET") || slice_is(method, "HEAD") || slice_is(method, "OPTIONS"));
}

static enum stage prepare_injection(struct exchange *exchange, struct injection *injection)
{
    struct error error;
    enum reason reason = inject(&exchange->tenant->sandbox->secrets, &exchange->decision.grants,
                                &exchange->question.to.host, exchange->request,
                                held_body_hash(&exchange->held), injection, &error);
    return reason ? refuse(exchange, reason, "%s", error.message) : exchange->stage;
}

static enum stage start_dial(struct exchange *exchange, const struct addresses *vetted)
{
    /* A request that could not be given its secret should not cost the origin a handshake. */
    CLEANUP(injection_free) struct injection rehearsal;
    exchange->has_address = false;
    if (prepare_injection(exchange, &rehearsal) == STAGE_RECORD)
        return STAGE_RECORD;
    struct route route = route_to(exchange, vetted->items[0]);
    if (!exchange->has_waited && !scout_set_out(&exchange->scout, &route, &exchange->task)) {
        timer_set_in(&exchange->timer, SCOUT_WAIT_MAX);
        return STAGE_AWAIT_SCOUT;
    }

    const struct question *question = &exchange->question;
    struct addresses direct = {0};
    for (size_t i = 0; i < vetted->count; i++)
        if (passage_to(exchange, vetted->items[i]) == PASSAGE_DIRECT)
            direct.items[direct.count++] = vetted->items[i];
    exchange->passage = direct.count ? PASSAGE_DIRECT : passage_to(exchange, vetted->items[0]);
    if (direct.count)
        exchange->dial = dial_start(&direct, question->to.port, &exchange->task);
    else
        exchange->crossing = crossing_start(exchange->passage, question->scheme, &question->to,
                                            vetted, &exchange->task);
    timer_set_in(&exchange->timer, worker.settings.timeouts.connect);
    return STAGE_DIAL;
}

/* When no address may be dialled, the one whose decision says most speaks for all. */
static int weight_of(const struct decision *decision)
{
    return decision->verdict == VERDICT_ALLOW ? 3
           : decision->verdict == VERDICT_ASK ? 2
                                              : decision->reason == REASON_METADATA_ADDRESS;
}

static bool must_hold_body(const struct exchange *exchange)
{
    return exchange->held.state == HELD_NOTHING && !exchange->tries &&
           inject_needs_body(&exchange->tenant->sandbox->secrets, &exchange->decision.grants,
                             &exchange->question.to.host, exchange->request);
}

static enum stage decide_on_addresses(struct exchange *exchange)
{
    const struct addresses *found = &exchange->lookup.found;
    struct addresses vetted = {0};
    for (size_t i = 0; i < found->count; i++) {
        const struct address *address = &found->items[i];
        struct decision decision;
        exchange_judge(exchange, address, &decision);
        if (!exchange_may_dial(exchange, &decision)) {
            if (!vetted.count && (!i || weight_of(&decision) > weight_of(&exchange->decision)))
                exchange_adopt(exchange, &decision, address);
            continue;
        }

        exchange_adopt(exchange, &decision, address);
        if (must_hold_body(exchange))
            return STAGE_HOLD_BODY;
        vetted.items[vetted.count++] = *address;
        struct route route = route_to(exchange, *address);
        if (!exchange->needs_new)
            exchange->upstream = upstream_reuse(&route, !is_safe_to_repeat(exchange));
        exchange->reused = exchange->upstream != NULL;
        if (exchange->reused) {
            exchange->passage = passage_to(exchange, *address);
            return STAGE_INJECT;
        }
    }
    return vetted.count ? start_dial(exchange, &vetted) : turn_back(exchange);
}

static enum stage await_scout(struct exchange *exchange)
{
    if (exchange->scout.state == SCOUT_WAITING && !timer_is_due(&exchange->timer))
        return STAGE_AWAIT_SCOUT;
    scout_end(&exchange->scout);
    exchange->has_waited = !scout_may_wait_again(&exchange->scout);
    exchange->needs_new = false;
    return STAGE_DECIDE_ON_ADDRESSES;
}

static enum stage wait_to_connect(struct exchange *exchange)
{
    if (!timer_is_due(&exchange->timer))
        return exchange->stage;
    return refuse(exchange, REASON_TIMEOUT,
                  exchange->crossing ? "The upstream proxy did not connect to %s port %u in time."
                                     : "%s port %u did not accept a connection in time.",
                  host_of(exchange), exchange->question.to.port);
}

static enum stage take_connection(struct exchange *exchange, struct connection *connection)
{
    struct route route = route_to(exchange, exchange->address);
    exchange->has_address = !exchange->unresolved;
    exchange->upstream = upstream_new(&route, connection);
    return exchange->upstream ? STAGE_VERIFY
                              : refuse(exchange, REASON_UPSTREAM_TLS, "Cannot set TLS up.");
}

static enum stage cross(struct exchange *exchange)
{
    struct setback setback;
    struct connection *connection = crossing_take(exchange->crossing, &exchange->address, &setback);
    if (!connection && !setback.reason)
        return wait_to_connect(exchange);
    crossing_free(TAKE(exchange->crossing));
    return connection ? take_connection(exchange, connection)
                      : refuse(exchange, setback.reason, "%s", setback.error.message);
}

static enum stage dial(struct exchange *exchange)
{
    if (exchange->crossing)
        return cross(exchange);
    int fd = dial_take(exchange->dial, &exchange->address), cause = errno;
    if (fd < 0 && cause == EINPROGRESS)
        return wait_to_connect(exchange);
    dial_free(TAKE(exchange->dial));
    if (fd < 0) {
        bool ours = socket_lacked_resources(cause);
        if (ours)
            upstreams_close_idle();
        return refuse(exchange, ours ? REASON_OVERLOADED : REASON_CONNECT_FAILED,
                      "Cannot connect to %s port %u: %s.", host_of(exchange),
                      exchange->question.to.port, strerror(cause));
    }
    return take_connection(exchange, connection_new(fd, &exchange->task));
}

static enum stage verify(struct exchange *exchange)
{
    const char *failure;
    if (upstream_is_ready(exchange->upstream, &failure)) {
        if (upstream_is_multiplexed(exchange->upstream))
            scout_report_http2(&exchange->scout);
        else
            scout_report_http1(&exchange->scout);
        scout_end(&exchange->scout);

        /* Any of the addresses may have won, and the policy may have changed meanwhile. */
        struct decision decision;
        exchange_judge(exchange, &exchange->address, &decision);
        exchange_adopt(exchange, &decision, &exchange->address);
        return exchange_may_dial(exchange, &decision) ? STAGE_INJECT : turn_back(exchange);
    }
    if (!failure)
        return wait_to_connect(exchange);
    return refuse(exchange, REASON_UPSTREAM_TLS,
                  "TLS with %s failed, and nothing was sent: %s. If it uses a private CA, the "
                  "operator can give that to `eclusa serve --upstream-ca`.",
                  host_of(exchange), failure);
}

static enum stage inject_and_send(struct exchange *exchange)
{
    struct relay *relay = &exchange->relay;
    relay->origin = exchange->origin = upstream_stream(exchange->upstream, &exchange->task);
    relay->keeps_body |= !exchange->tries++ && upstream_is_multiplexed(exchange->upstream);
    if (exchange->passage == PASSAGE_FORWARDED)
        relay->origin = forward_start(&exchange->forward, relay->origin, &exchange->question.to);
    relay->tenant = exchange->tenant;
    exchange->progressed = clock_steady();
    if (exchange->decision.tunnel) {
        relay->tunnel = true;
        relay->hello_passed = exchange->caller->to_host_port;
        accept_connect(exchange);
        exchange_record_opening(exchange);
        return STAGE_STREAM;
    }

    struct injection *injection = &exchange->injection;
    injection_free(injection);
    if (prepare_injection(exchange, injection) == STAGE_RECORD)
        return STAGE_RECORD;
    struct head *head = injection->head ? injection->head : exchange->request;
    if (exchange->decision.grants.masks)
        exchange->masking =
            masking_new(relay->origin, buffer_slice(&injection->sent), &exchange->task);
    if (exchange->masking) {
        masking_limit_codings(head);
        relay->origin = masking_stream(exchange->masking);
    }
    stream_send(relay->origin, &(struct part){.kind = PART_HEAD, .head = head});
    injection_forget_head(injection);
    if (exchange->tries > 1)
        relay_resend(relay);
    return STAGE_STREAM;
}

/* There is no deadline for the whole: each wait is counted from the last progress. */
static enum stage wait_for_progress(struct exchange *exchange)
{
    const struct relay *relay = &exchange->relay;
    const struct timeouts *timeouts = &worker.settings.timeouts;
    bool awaits_reply = relay->up == LEG_DONE && !relay->status;
    int64_t patience = awaits_reply ? timeouts->reply : timeouts->idle, now = clock_steady();
    bool presumed_gone = awaits_reply && relay->client_silent && patience > SILENT_CLIENT_TIME;
    int64_t deadline = exchange->progressed + (presumed_gone ? SILENT_CLIENT_TIME : patience);

    if (now >= deadline && presumed_gone)
        return refuse(exchange, REASON_CLIENT_CLOSED, "The client has gone.");
    if (now >= deadline)
        return refuse(exchange, REASON_TIMEOUT,
                      awaits_reply ? "%s did not reply in time."
                                   : "Nothing has moved to or from %s for too long.",
                      host_of(exchange));

    if (!exchange->opening_recorded && now >= exchange->began + LONG_EXCHANGE)
        exchange_record_opening(exchange);
    if (!exchange->opening_recorded)
        deadline = SMALLER(deadline, exchange->began + LONG_EXCHANGE);
    timer_set(&exchange->timer, deadline);
    return STAGE_STREAM;
}

/* The origin turned it away unread, or closed an idle connection just as we took it from the pool.
 */
static bool may_try_again(const struct exchange *exchange)
{
    const struct relay *relay = &exchange->relay;
    if (relay->reason != REASON_UPSTREAM_ERROR || exchange->tries == TRIES_MAX)
        return false;
    if (relay->fault.unprocessed)
        return relay->keeps_body;
    return exchange->reused && relay->fault.untouched && relay->up == LEG_DONE &&
           is_safe_to_repeat(exchange);
}

static enum stage stream(struct exchange *exchange)
{
    struct relay *relay = &exchange->relay;
    enum relay_result result = relay_run(relay);
    exchange_note_echoes(exchange);
    if (result == RELAY_MOVED)
        exchange->progressed = clock_steady();
    if (result == RELAY_FINISHED)
        return STAGE_RECORD;
    if (result != RELAY_FAILED)
        return wait_for_progress(exchange);
    if (relay->reason == REASON_BUDGET_SPENT)
        return refuse_for_limit(exchange, relay->shortfall);

    if (!may_try_again(exchange))
        return refuse_for_fault(exchange, relay->reason, relay->fault);

    upstream_release(TAKE(exchange->upstream), TAKE(exchange->origin));
    masking_free(TAKE(exchange->masking));
    exchange->needs_http1 |= relay->fault.wants_http1;
    exchange->needs_new = !relay->fault.unprocessed || exchange->tries > 1;
    exchange->has_waited = exchange->needs_new;
    return STAGE_DECIDE_ON_ADDRESSES;
}

static void record_and_free(struct exchange *exchange)
{
    if (exchange->refusal.reason)
        exchange_send_refusal(exchange);
    if (!exchange->intercepted)
        exchange_record_end(exchange);

    struct caller *caller = exchange->caller;
    LIST_REMOVE(exchange, of_caller);
    stream_release(exchange->relay.client, caller->task);
    held_body_free(&exchange->held);
    approval_free(exchange->approval);
    if (exchange->seat == SEAT_CALLERS)
        caller->seat_in_use = false;
    else if (exchange->seat == SEAT_EXTRA)
        seat_return_extra(exchange->tenant);
    task_post(caller->task);

    LIST_REMOVE(exchange, link);
    task_cancel(&exchange->task);
    timer_stop(&exchange->timer);
    turn_end(&exchange->lookup_turn);
    lookup_cancel(&exchange->lookup);
    dial_free(exchange->dial);
    crossing_free(exchange->crossing);
    scout_end(&exchange->scout);
    upstream_release(exchange->upstream, exchange->origin);
    masking_free(exchange->masking);
    relay_free(&exchange->relay);
    injection_free(&exchange->injection);
    question_free(&exchange->question);
    policy_release(exchange->policy);
    head_free(exchange->request);
    buffer_free(&exchange->host_field);
    refusal_free(&exchange->refusal);
    free(exchange);
}

static void advance(struct task *task)
{
    static enum stage (*const stages[STAGE_RECORD])(struct exchange *) = {
        [STAGE_IDENTIFY] = identify_sandbox,
        [STAGE_PARSE] = parse,
        [STAGE_ADMIT] = admit,
        [STAGE_DECIDE_ON_NAME] = decide_on_name,
        [STAGE_RESOLVE] = resolve,
        [STAGE_DECIDE_ON_ADDRESSES] = decide_on_addresses,
        [STAGE_AWAIT_APPROVAL] = await_approval,
        [STAGE_HOLD_BODY] = hold_body,
        [STAGE_AWAIT_SCOUT] = await_scout,
        [STAGE_DIAL] = dial,
        [STAGE_VERIFY] = verify,
        [STAGE_INJECT] = inject_and_send,
        [STAGE_STREAM] = stream,
    };
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    while (exchange->stage != STAGE_RECORD) {
        /* A client that opens streams and resets them must not leave look-ups and dials behind. */
        bool abandoned = exchange->stage >= STAGE_RESOLVE && exchange->stage < STAGE_STREAM &&
                         stream_room(exchange->relay.client) == ROOM_NEVER;
        enum stage next = abandoned ? refuse(exchange, REASON_CLIENT_CLOSED, "The client has gone.")
                                    : stages[exchange->stage](exchange);
        if (next == exchange->stage)
            return;
        bool has_replied =
            exchange->stage == STAGE_STREAM && next == STAGE_RECORD && !exchange->refusal.reason;
        exchange->stage = next;
        if (has_replied) {
            task_post(task); /* so that the reply leaves before its record is made */
            return;
        }
    }
    record_and_free(exchange);
}

void exchange_start(struct caller *caller, struct stream *stream, struct part first)
{
    struct exchange *exchange = allocate(sizeof *exchange);
    exchange->task.run = advance;
    timer_init(&exchange->timer, &exchange->task);
    LIST_INSERT_HEAD(&exchanges, exchange, link);
    exchange->caller = caller;
    exchange->request = first.head;
    exchange->id = record_new_id();
    exchange->began = clock_steady();
    exchange->policy = policy_retain(worker.policy);
    exchange->relay.client = stream;
    exchange->relay.host = &exchange->question.to.host;
    exchange->relay.grants = &exchange->decision.grants;
    if (caller->identified)
        exchange->tenant = caller->tenant;
    if (caller->inspected) {
        exchange->question.to = caller->target;
        exchange->question.scheme = caller->scheme;
    }

    if (!records_are_kept())
        exchange->stage = refuse(exchange, REASON_AUDIT_UNAVAILABLE,
                                 "Nothing passes while the audit log cannot be written. The "
                                 "operator can see why with `eclusa status`.");
    else if (first.kind != PART_HEAD)
        exchange->stage = refuse_for_fault(
            exchange, first.status == REQUEST_TIMEOUT ? REASON_TIMEOUT : REASON_BAD_REQUEST, first);

    LIST_INSERT_HEAD(&caller->exchanges, exchange, of_caller);
    stream_watch(stream, &exchange->task);
    task_post(&exchange->task);
}
