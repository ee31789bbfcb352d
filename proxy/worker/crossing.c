#include "proxy/worker/crossing.h"

#include "common/grant.h"
#include "proxy/http/parse.h"
#include "proxy/net/dial.h"
#include "proxy/net/socket.h"
#include "proxy/net/tls.h"
#include "proxy/worker/upstream.h"
#include "proxy/worker/worker.h"

#include <errno.h>

enum step {
    STEP_VACANT,
    STEP_DIAL,
    STEP_VERIFY,
    STEP_HEAR,
    STEP_THROUGH,
};

struct attempt {
    enum step step;
    size_t number; /* of its address */
    struct dial *dial;
    struct connection *connection;
    struct head_parser parser;
};

struct crossing {
    struct task *owner;
    enum passage passage;
    enum scheme scheme;
    const struct authority *to;
    struct addresses vetted;
    size_t started;

    struct lookup lookup; /* of the parent */
    struct attempt attempts[2];
    struct timer stagger;
    struct setback setback; /* the latest */
    bool hopeless;          /* it was not about the address, so the others would meet it too */
};

static const struct parent *const parent = &worker.settings.parent;

void setback_from_status(struct setback *setback, unsigned status, const struct authority *to)
{
    if (status == PROXY_AUTHENTICATION_REQUIRED) {
        setback->reason = REASON_UPSTREAM_PROXY_PASSWORD;
        error_set(&setback->error,
                  "The upstream proxy %s. The operator can run `" PROXY_PASSWORD_COMMAND "`.",
                  buffer_length(&worker.parent_login)
                      ? "did not accept the stored password, or does not take HTTP Basic"
                      : "wants a password, and none is stored for its host");
    } else {
        setback->reason = status >= 500 ? REASON_CONNECT_FAILED : REASON_UPSTREAM_PROXY_REFUSED;
        error_set(&setback->error, "The upstream proxy %s %s port %u (status %u).",
                  status >= 500 ? "cannot reach" : "does not allow", to->host.name, to->port,
                  status);
    }
}

static enum step note_failure(struct crossing *crossing, const char *what, const char *why)
{
    crossing->setback.reason = REASON_UPSTREAM_PROXY_FAILED;
    error_set(&crossing->setback.error,
              "The upstream proxy %s: %s. The operator can see which it is with `eclusa status`.",
              what, why);
    return STEP_VACANT;
}

static enum step give_up(struct crossing *crossing, const char *what, const char *why)
{
    crossing->hopeless = true;
    return note_failure(crossing, what, why);
}

/* A proxy's own rules often name hosts, and often allow CONNECT only to port 443. */
static const char *advice_for(const struct crossing *crossing)
{
    if (crossing->setback.reason != REASON_UPSTREAM_PROXY_REFUSED)
        return "";
    if (crossing->scheme == SCHEME_HTTP && !parent->forwards && !parent->resolves)
        return " If it takes no CONNECT for plain HTTP, the operator can give "
               "--upstream-proxy-forwards.";
    if (crossing->passage == PASSAGE_BY_ADDRESS && !crossing->to->host.literal)
        return " It was asked for an address. If it goes by names, the operator can give "
               "--upstream-proxy-resolves.";
    return "";
}

static enum step note_refusal(struct crossing *crossing, unsigned status)
{
    struct setback *setback = &crossing->setback;
    setback_from_status(setback, status, crossing->to);
    struct error said = setback->error;
    error_set(&setback->error, "%s%s", said.message, advice_for(crossing));
    /* Each further try of a wrong password would bring its account nearer to being locked. */
    crossing->hopeless |= status == PROXY_AUTHENTICATION_REQUIRED;
    return STEP_VACANT;
}

static enum step dial(struct crossing *crossing, struct attempt *attempt)
{
    struct address reached;
    int fd = dial_take(attempt->dial, &reached), cause = errno;
    if (fd < 0 && cause == EINPROGRESS)
        return STEP_DIAL;
    if (fd < 0) {
        give_up(crossing, "cannot be reached", strerror(cause));
        if (socket_lacked_resources(cause)) {
            crossing->setback.reason = REASON_OVERLOADED;
            upstreams_close_idle();
        }
        return STEP_VACANT;
    }
    dial_free(TAKE(attempt->dial));
    attempt->connection = connection_new(fd, crossing->owner);
    if (parent->scheme != SCHEME_HTTPS)
        return STEP_VERIFY;

    SSL *tls = tls_connecting(&parent->at.host);
    if (!tls)
        return give_up(crossing, "cannot be verified", "TLS cannot be set up");
    connection_start_tls(attempt->connection, tls);
    return STEP_VERIFY;
}

static void send_connect(const struct crossing *crossing, const struct attempt *attempt)
{
    struct authority to = *crossing->to;
    if (crossing->passage == PASSAGE_BY_ADDRESS)
        host_from_address(crossing->vetted.items[attempt->number], &to.host);
    SCOPED_BUFFER(target);
    authority_format(&target, &to, 0);

    struct slice credentials = buffer_slice(&worker.parent_login);
    struct buffer *out = connection_output(attempt->connection, credentials.length > 0);
    buffer_printf(out, "CONNECT %s HTTP/1.1\r\n", buffer_string(&target));
    buffer_printf(out, "Host: %s\r\n", buffer_string(&target));
    if (credentials.length) {
        buffer_add(out, SLICE("Proxy-Authorization: "));
        buffer_add(out, credentials);
        buffer_add(out, SLICE("\r\n"));
    }
    buffer_add(out, SLICE("\r\n"));
}

static enum step verify(struct crossing *crossing, struct attempt *attempt)
{
    struct connection *connection = attempt->connection;
    if (connection->handshaking && connection->inflow == INFLOW_OPEN)
        return STEP_VERIFY;
    if (connection->handshaking)
        return give_up(crossing, "cannot be verified (--upstream-ca takes a private CA)",
                       connection_failure(connection));
    if (connection->tls)
        connection_sink_tls(connection);
    if (crossing->passage == PASSAGE_FORWARDED)
        return STEP_THROUGH;
    send_connect(crossing, attempt);
    return STEP_HEAR;
}

/* RFC 9110, section 9.3.6: after any 2xx come the origin's bytes, whatever length it gives. */
static enum step hear(struct crossing *crossing, struct attempt *attempt)
{
    struct connection *connection = attempt->connection;
    for (;;) {
        size_t size;
        struct part part =
            head_parse(&attempt->parser, BLOCK_REPLY, buffer_slice(&connection->input), &size);
        CLEANUP(head_free_at) struct head *reply = part.head;
        if (part.kind == PART_NONE && connection->inflow == INFLOW_OPEN)
            return STEP_HEAR;
        if (part.kind == PART_MALFORMED)
            return give_up(crossing, "gave no usable reply", part.fault);
        if (!reply) /* some say no more than this of an address that they cannot reach */
            return note_failure(crossing, "gave no reply", connection_failure(connection));
        connection_consume(connection, size);
        if (reply->status >= 200)
            return reply->status < 300 ? STEP_THROUGH : note_refusal(crossing, reply->status);
    }
}

static void vacate(struct attempt *attempt)
{
    dial_free(attempt->dial);
    if (attempt->connection)
        connection_close(attempt->connection, CLOSE_AT_ONCE);
    *attempt = (struct attempt){0};
}

static void advance(struct crossing *crossing, struct attempt *attempt)
{
    static enum step (*const steps[])(struct crossing *, struct attempt *) = {
        [STEP_DIAL] = dial,
        [STEP_VERIFY] = verify,
        [STEP_HEAR] = hear,
    };
    while (attempt->step != STEP_VACANT && attempt->step != STEP_THROUGH) {
        enum step next = steps[attempt->step](crossing, attempt);
        if (next == attempt->step)
            return;
        attempt->step = next;
    }
    if (attempt->step == STEP_VACANT)
        vacate(attempt);
}

/* Two run at most. The older goes on, in case the path is only slow. */
static void start_attempt(struct crossing *crossing)
{
    struct attempt *first = &crossing->attempts[0], *second = &crossing->attempts[1];
    struct attempt *attempt =
        !first->step || (second->step && first->number > second->number) ? first : second;
    vacate(attempt);
    attempt->step = STEP_DIAL;
    attempt->number = crossing->started++;
    attempt->dial = dial_start(&crossing->lookup.found, parent->at.port, crossing->owner);
    timer_set_in(&crossing->stagger, CROSSING_STAGGER);
}

/* A parent that is this very proxy would have each connection make another. */
static void check_parent(struct crossing *crossing)
{
    const struct addresses *found = &crossing->lookup.found;
    if (!found->count)
        give_up(crossing, "did not resolve", crossing->lookup.failure);
    for (size_t i = 0; i < found->count; i++)
        if (address_classify((struct endpoint){found->items[i], parent->at.port},
                             &worker.machine) == ADDRESS_LISTENER)
            give_up(crossing, "cannot be used", "it is one of eclusa's own listeners");
}

struct crossing *crossing_start(enum passage passage, enum scheme scheme,
                                const struct authority *to, const struct addresses *vetted,
                                struct task *owner)
{
    struct crossing *crossing = allocate(sizeof *crossing);
    crossing->owner = owner;
    crossing->passage = passage;
    crossing->scheme = scheme;
    crossing->to = to;
    crossing->vetted = *vetted;
    if (passage != PASSAGE_BY_ADDRESS)
        crossing->vetted.count = 1; /* every attempt would be the same */
    timer_init(&crossing->stagger, owner);
    lookup_start(&crossing->lookup, &parent->at.host, owner);
    return crossing;
}

struct connection *crossing_take(struct crossing *crossing, struct address *address,
                                 struct setback *setback)
{
    setback->reason = REASON_NONE;
    if (crossing->lookup.waiting)
        return NULL;
    if (!crossing->started)
        check_parent(crossing);

    bool running = false, next_is_due = timer_is_due(&crossing->stagger);
    for (size_t i = 0; i < COUNT_OF(crossing->attempts); i++) {
        struct attempt *attempt = &crossing->attempts[i];
        if (attempt->step == STEP_VACANT)
            continue;
        advance(crossing, attempt);
        if (attempt->step == STEP_THROUGH) {
            *address = crossing->vetted.items[attempt->number];
            return TAKE(attempt->connection);
        }
        running |= attempt->step != STEP_VACANT;
        next_is_due |= attempt->step == STEP_VACANT;
    }

    bool more = !crossing->hopeless && crossing->started < crossing->vetted.count;
    if (more && (next_is_due || !running))
        start_attempt(crossing);
    else if (!running)
        *setback = crossing->setback;
    return NULL;
}

void crossing_free(struct crossing *crossing)
{
    if (!crossing)
        return;
    for (size_t i = 0; i < COUNT_OF(crossing->attempts); i++)
        vacate(&crossing->attempts[i]);
    lookup_cancel(&crossing->lookup);
    timer_stop(&crossing->stagger);
    free(crossing);
}
