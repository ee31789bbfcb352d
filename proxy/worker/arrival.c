/* The ways in other than HTTP to a proxy: SOCKS5, captured connections, and DNS over TCP. */
#include "common/wire.h"
#include "proxy/net/hello.h"
#include "proxy/net/socks.h"
#include "proxy/worker/client_state.h"
#include "proxy/worker/nameserver.h"
#include "proxy/worker/worker.h"

/* How long a captured client gets to speak before its server is taken to be the one that starts. */
#define SILENCE_BEFORE_TUNNEL 250
#define SILENCE_BEFORE_REFUSAL (2 * SECOND)

static struct slice input_of(const struct client *client)
{
    return buffer_slice(&client->connection->input);
}

static struct buffer *output_of(struct client *client)
{
    return connection_output(client->connection, false);
}

static void consume_up_to(struct client *client, struct slice rest)
{
    connection_consume(client->connection, input_of(client).length - rest.length);
}

static bool settle_identity(struct client *client, const struct credentials *credentials)
{
    struct tenant *tenant = identify(&client->caller.peer, credentials);
    if (tenant)
        caller_join(&client->caller, tenant);
    return client->caller.identified = tenant != NULL;
}

static enum client_state connect_for(struct client *client, bool socks)
{
    struct part request =
        doorway_start(&client->doorway, &client->http1, socks, &client->caller.target);
    client->unrecorded = client->caller.inspected = false;
    timer_set(&client->timer, NEVER);
    exchange_start(&client->caller, &client->doorway.stream, request);
    return CLIENT_BUSY;
}

enum prospect {
    PROSPECT_REFUSAL,
    PROSPECT_INSPECTION,
    PROSPECT_TUNNEL,
};

/* What a CONNECT to the target would get. Its exchange, or each request's, asks again. */
static enum prospect prospect_of(const struct client *client)
{
    struct question question = {.scheme = SCHEME_TCP, .to = client->caller.target};
    struct decision decision;
    tenant_decide(client->caller.tenant, &question, NULL, &decision);
    if (decision.verdict == VERDICT_DENY)
        return PROSPECT_REFUSAL;
    return decision.tunnel ? PROSPECT_TUNNEL : PROSPECT_INSPECTION;
}

static bool is_for_the_web(const struct authority *to)
{
    return to->port == scheme_port(SCHEME_HTTP) || to->port == scheme_port(SCHEME_HTTPS);
}

enum client_state arrival_capture(struct client *client, const struct authority *to)
{
    struct caller *caller = &client->caller;
    caller->target = *to;
    if (!caller->identified && !settle_identity(client, NULL)) {
        timer_set_in(&client->timer, SILENCE_BEFORE_REFUSAL);
        return CLIENT_CAPTURED;
    }

    nameserver_recall(caller->tenant, &caller->target.host);
    enum prospect prospect = prospect_of(client);
    if (prospect == PROSPECT_TUNNEL && !caller->target.host.literal)
        return connect_for(client, false);

    int64_t patience = worker.settings.timeouts.head;
    if (prospect == PROSPECT_TUNNEL)
        patience = SILENCE_BEFORE_TUNNEL;
    else if (prospect == PROSPECT_REFUSAL && !is_for_the_web(to))
        patience = SMALLER(patience, SILENCE_BEFORE_REFUSAL);
    timer_set_in(&client->timer, patience);
    client->unrecorded = true;
    return CLIENT_CAPTURED;
}

enum opening {
    OPENING_INCOMPLETE,
    OPENING_WEB, /* TLS or HTTP */
    OPENING_OTHER,
};

static bool may_be_request(struct slice bytes)
{
    struct slice method, line, rest;
    bool has_method = slice_cut(bytes, ' ', &method, &rest);
    if (method.length > METHOD_LENGTH_MAX || !slice_is_made_of(method, "-_") ||
        (has_method && !method.length))
        return false;
    return !slice_cut(bytes, '\n', &line, &rest) || slice_contains(line, SLICE(" HTTP/"));
}

/* Sets `name` if the bytes give one. */
static enum opening read_opening(struct slice bytes, struct head_parser *parser, struct host *name)
{
    if (bytes.length && bytes.data[0] == TLS_HANDSHAKE_RECORD) {
        struct host found;
        enum hello hello = hello_read(bytes, &found);
        if (hello == HELLO_NAMED)
            *name = found;
        return hello == HELLO_INCOMPLETE ? OPENING_INCOMPLETE
               : hello == HELLO_NOT_TLS  ? OPENING_OTHER
                                         : OPENING_WEB;
    }
    if (!may_be_request(bytes))
        return OPENING_OTHER;

    size_t size;
    struct part part = head_parse(parser, BLOCK_REQUEST, bytes, &size);
    CLEANUP(head_free_at) struct head *request = part.head;
    const struct field *host = request ? head_find(request, FIELD_HOST) : NULL;
    struct authority named;
    if (host && authority_parse(host->value, &named, &(struct error){{0}}))
        *name = named.host;
    return part.kind == PART_NONE ? OPENING_INCOMPLETE : OPENING_WEB;
}

/* The address that the client dialled is only a label. The name is judged, and resolved by us. */
enum client_state arrival_captured(struct client *client)
{
    struct caller *caller = &client->caller;
    struct host name = caller->target.host;
    enum opening opening = read_opening(input_of(client), &client->http1.parser, &name);
    if (opening == OPENING_INCOMPLETE && !client_has_lapsed(client))
        return CLIENT_CAPTURED;
    if (caller->target.host.literal)
        caller->target.host = name;

    /* A stranger is told why in plain HTTP, but is not worth a certificate. */
    if (!caller->identified &&
        (opening != OPENING_WEB || input_of(client).data[0] == TLS_HANDSHAKE_RECORD))
        return client_refuse(client, REASON_UNIDENTIFIED);

    enum prospect prospect = caller->identified ? prospect_of(client) : PROSPECT_REFUSAL;
    if (opening == OPENING_WEB && prospect != PROSPECT_TUNNEL) {
        caller->inspected = true;
        timer_set_in(&client->timer, worker.settings.timeouts.head);
        return CLIENT_CONNECTED;
    }
    bool silent = !input_of(client).length;
    bool unused = silent && (is_for_the_web(&caller->target) || !timer_is_due(&client->timer));
    if (unused && prospect == PROSPECT_INSPECTION)
        return client_close(client);
    caller->opaque = opening != OPENING_WEB && !(silent && is_for_the_web(&caller->target));
    return connect_for(client, false);
}

bool arrival_refuses_late(struct client *client)
{
    if (!client->unrecorded || prospect_of(client) != PROSPECT_REFUSAL)
        return false;
    client->caller.dismissed = true;
    connect_for(client, false);
    return true;
}

static enum client_state await_socks(struct client *client, enum socks_result result)
{
    if (result == SOCKS_MALFORMED)
        return client_refuse(client, REASON_BAD_REQUEST);
    return client_has_lapsed(client) ? client_close(client) : client->state;
}

enum client_state arrival_socks_greeting(struct client *client)
{
    struct slice input = input_of(client);
    enum socks_method method;
    enum socks_result result = socks_read_greeting(&input, &method);
    if (result != SOCKS_READ)
        return await_socks(client, result);
    consume_up_to(client, input);

    if (method == SOCKS_NO_PASSWORD && !settle_identity(client, NULL))
        method = SOCKS_NO_METHOD;
    socks_write_method(output_of(client), method);
    if (method == SOCKS_NO_METHOD)
        return client_refuse(client, REASON_UNIDENTIFIED);
    return method == SOCKS_PASSWORD ? CLIENT_SOCKS_PASSWORD : CLIENT_SOCKS_REQUEST;
}

enum client_state arrival_socks_password(struct client *client)
{
    struct slice input = input_of(client);
    struct credentials credentials;
    enum socks_result result =
        socks_read_password(&input, &credentials.name, &credentials.password);
    if (result != SOCKS_READ)
        return await_socks(client, result);
    consume_up_to(client, input);

    /* Java offers the method even with no password to give, and then sends its user's name. */
    bool right = settle_identity(client, credentials.password.length ? &credentials : NULL);
    socks_write_verdict(output_of(client), right);
    return right ? CLIENT_SOCKS_REQUEST : client_refuse(client, REASON_UNIDENTIFIED);
}

enum client_state arrival_socks_request(struct client *client)
{
    struct slice input = input_of(client);
    struct authority to;
    bool connects;
    enum socks_result result = socks_read_request(&input, &connects, &to);
    if (result == SOCKS_MALFORMED)
        socks_write_reply(output_of(client), SOCKS_FAILED);
    if (result != SOCKS_READ)
        return await_socks(client, result);
    consume_up_to(client, input);

    if (!connects) {
        socks_write_reply(output_of(client), SOCKS_UNSUPPORTED);
        return client_refuse(client, REASON_METHOD_NOT_ALLOWED);
    }
    if (!to.host.literal) {
        client->caller.target = to;
        return connect_for(client, true);
    }
    /* The name is in bytes that the client will send only after a yes. */
    socks_write_reply(output_of(client), SOCKS_SUCCEEDED);
    return arrival_capture(client, &to);
}

enum client_state arrival_querying(struct client *client)
{
    while (!connection_is_full(client->connection)) {
        struct cursor cursor = {input_of(client), false};
        struct slice query = cursor_counted(&cursor, 2);
        SCOPED_BUFFER(answer);
        if (cursor.broken)
            break;
        if (!nameserver_answer(&client->caller.peer, query, &answer))
            return client_close(client);
        consume_up_to(client, cursor.rest);
        wire_put_number(output_of(client), buffer_length(&answer), 2);
        buffer_add(output_of(client), buffer_slice(&answer));
    }
    return client_has_lapsed(client) ? client_close(client) : CLIENT_QUERYING;
}
