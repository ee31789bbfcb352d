#include "proxy/worker/client.h"

#include "proxy/net/hello.h"
#include "proxy/net/socket.h"
#include "proxy/net/socks.h"
#include "proxy/worker/client_state.h"
#include "proxy/worker/heap.h"
#include "proxy/worker/record.h"
#include "proxy/worker/witness.h"
#include "proxy/worker/worker.h"

/* In a drain, for a client that was just accepted to make its first request. */
#define FIRST_REQUEST_GRACE (2 * SECOND)

static LIST_HEAD(, client) clients;
static bool grace_is_over;

/* A client tries again when a connection that it has used is closed, but not when a new one is. */
static bool is_sent_away(const struct client *client)
{
    return worker.draining && (client->is_used || grace_is_over);
}

static void forget_leaf(struct client *client)
{
    leaf_request_end(&client->leaf);
    turn_end(&client->leaf_turn);
}

enum client_state client_close(struct client *client)
{
    forget_leaf(client);
    if (arrival_refuses_late(client))
        return CLIENT_BUSY;
    connection_close(client->connection, CLOSE_CLEANLY);
    return CLIENT_CLOSING;
}

bool client_has_lapsed(const struct client *client)
{
    return client->connection->inflow != INFLOW_OPEN || timer_is_due(&client->timer) ||
           is_sent_away(client);
}

bool client_has_hung_up(const struct caller *caller)
{
    const struct connection *connection = CONTAINER_OF(caller, struct client, caller)->connection;
    return !connection || connection->inflow != INFLOW_OPEN || connection_has_ended(connection);
}

enum client_state client_refuse(struct client *client, enum reason reason)
{
    const struct caller *caller = &client->caller;
    forget_leaf(client);
    if (arrival_refuses_late(client))
        return CLIENT_BUSY;
    const struct record record = {
        .kind = "http",
        .id = record_new_id(),
        .began = clock_steady(),
        .sandbox = caller->identified ? caller->tenant->sandbox : NULL,
        .peer = &caller->peer,
        .method = SLICE("CONNECT"),
        .scheme = scheme_name(caller->scheme),
        .to = caller->target.port ? &caller->target : NULL,
        .decision = verdict_name(VERDICT_DENY),
        .reason = records_are_kept() ? reason : REASON_AUDIT_UNAVAILABLE,
        .policy = policy_digest(worker.policy),
    };
    record_write(&record);
    witness_end(caller->identified ? caller->tenant : NULL, &record);
    return client_close(client);
}

static enum client_state await_request(struct client *client, int64_t patience)
{
    http1_start(&client->http1, client->http1.connection, PEER_CLIENT);
    timer_set_in(&client->timer, patience);
    return CLIENT_IDLE;
}

static enum client_state greet(struct client *client)
{
    struct slice first = buffer_slice(&client->connection->input);
    if (!first.length)
        return client_has_lapsed(client) ? client_close(client) : CLIENT_NEW;
    return first.data[0] == SOCKS_VERSION ? CLIENT_SOCKS_GREETING : CLIENT_IDLE;
}

static enum client_state read_request(struct client *client)
{
    struct stream *stream = &client->http1.stream;
    bool overdue = timer_is_due(&client->timer);

    /* A client that does not read its replies gets no more of them. */
    enum room room = stream_room(stream);
    if (room == ROOM_FULL && !overdue)
        return client->state;
    if (room != ROOM_FREE)
        return client_close(client);

    struct part part = stream_receive(stream);
    if (part.kind == PART_CUT || (!client->http1.touched && (overdue || is_sent_away(client))))
        return client_close(client);
    if (part.kind == PART_NONE && client->state == CLIENT_IDLE && client->http1.touched) {
        timer_set_in(&client->timer, worker.settings.timeouts.head);
        return CLIENT_READING;
    }
    if (part.kind == PART_NONE && !overdue)
        return client->state;
    if (part.kind == PART_NONE)
        part = part_malformed(REQUEST_TIMEOUT, "its head took too long to arrive");

    client->http1.last |= worker.draining;
    client->unrecorded = false;
    timer_set(&client->timer, NEVER);
    exchange_start(&client->caller, stream, part);
    return CLIENT_BUSY;
}

static enum client_state follow_exchange(struct client *client)
{
    const struct caller *caller = &client->caller;
    if (!LIST_EMPTY(&caller->exchanges))
        return CLIENT_BUSY;
    if (caller->inspected && caller->scheme == SCHEME_TCP) {
        timer_set_in(&client->timer, worker.settings.timeouts.head);
        return CLIENT_CONNECTED;
    }
    client->is_used = true;
    if (http1_can_continue(&client->http1) && !caller->dismissed)
        return await_request(client, worker.settings.timeouts.keepalive);
    http1_close(&client->http1);
    return CLIENT_CLOSING;
}

static enum client_state start_http2(struct client *client)
{
    client->http2 = http2_new(client->connection, PEER_CLIENT, &client->task);
    http2_set_head_patience(client->http2, worker.settings.timeouts.head);
    client->caller.multiplexed = true;
    timer_set_in(&client->timer, worker.settings.timeouts.keepalive);
    return CLIENT_MULTIPLEXED;
}

static enum client_state follow_streams(struct client *client)
{
    struct caller *caller = &client->caller;
    struct part first;
    for (struct stream *stream; (stream = http2_accept(client->http2, &first));) {
        client->unrecorded = false;
        client->is_used = true;
        timer_set(&client->timer, NEVER);
        exchange_start(caller, stream, first);
    }
    if (is_sent_away(client) || caller->dismissed)
        http2_retire(client->http2);
    if (!LIST_EMPTY(&caller->exchanges))
        return CLIENT_MULTIPLEXED;

    /* The last bytes of replies may still be waiting for the client to make room for them. */
    const struct timeouts *timeouts = &worker.settings.timeouts;
    bool sending = http2_has_streams(client->http2);
    if (!timer_is_set(&client->timer) || sending != client->sending)
        timer_set_in(&client->timer, sending ? timeouts->idle : timeouts->keepalive);
    client->sending = sending;
    if (!http2_is_over(client->http2) && !caller->dismissed && !timer_is_due(&client->timer))
        return CLIENT_MULTIPLEXED;

    http2_take_leave(client->http2);
    http2_free(TAKE(client->http2));
    client->connection->owner = &client->task;
    if (arrival_refuses_late(client))
        return CLIENT_BUSY;
    connection_close(client->connection, CLOSE_LINGERING);
    return CLIENT_CLOSING;
}

static enum client_state sniff(struct client *client)
{
    struct slice first = buffer_slice(&client->connection->input);
    struct slice preface = slice_first(SLICE(HTTP2_PREFACE), strlen("PRI *"));
    if (first.length < preface.length && slice_starts_with(preface, first))
        return client_has_lapsed(client) ? client_close(client) : CLIENT_CONNECTED;
    client->caller.scheme = first.data[0] == TLS_HANDSHAKE_RECORD ? SCHEME_HTTPS : SCHEME_HTTP;
    if (slice_starts_with(first, preface) && client->caller.identified)
        return start_http2(client);
    return client->caller.scheme == SCHEME_HTTPS
               ? CLIENT_AWAITING_TURN
               : await_request(client, worker.settings.timeouts.head);
}

/* The keeper signs leaves one by one, so one sandbox's new names must not fill its queue. */
static enum client_state await_turn(struct client *client)
{
    if (!turn_take(&client->leaf_turn, &client->caller.tenant->leaves, &client->task))
        return timer_is_due(&client->timer) ? client_refuse(client, REASON_TIMEOUT)
                                            : CLIENT_AWAITING_TURN;
    leaf_request_start(&client->leaf, &client->caller.target.host, &client->task);
    return CLIENT_AWAITING_LEAF;
}

static enum client_state await_leaf(struct client *client)
{
    if (client->leaf.waiting)
        return timer_is_due(&client->timer) ? client_refuse(client, REASON_TIMEOUT)
                                            : CLIENT_AWAITING_LEAF;

    client->expected.host = &client->caller.target.host;
    SSL *tls = client->leaf.leaf ? tls_accepting(client->leaf.leaf, client->leaf.chain,
                                                 leaves_key(), &client->expected)
                                 : NULL;
    forget_leaf(client);
    if (!tls)
        return client_refuse(client, REASON_CLIENT_TLS);
    connection_start_tls(client->connection, tls);
    return CLIENT_HANDSHAKING;
}

static enum client_state shake_hands(struct client *client)
{
    const struct connection *connection = client->connection;
    if (!connection->handshaking)
        return tls_chose_http2(connection->tls)
                   ? start_http2(client)
                   : await_request(client, worker.settings.timeouts.keepalive);
    if (client->expected.mismatched)
        return client_refuse(client, REASON_HOST_MISMATCH);
    if (connection->inflow != INFLOW_OPEN)
        return client_refuse(client, REASON_CLIENT_TLS);
    return timer_is_due(&client->timer) ? client_refuse(client, REASON_TIMEOUT)
                                        : CLIENT_HANDSHAKING;
}

static enum client_state await_close(struct client *client)
{
    return client->connection ? CLIENT_CLOSING : CLIENT_CLOSED;
}

static void free_client(struct client *client)
{
    LIST_REMOVE(client, link);
    http2_free(client->http2);
    forget_leaf(client);
    caller_leave(&client->caller);
    timer_stop(&client->timer);
    task_cancel(&client->task);
    free(client);
    heap_note_departure();
    worker.counters->connections--;
}

static void advance(struct task *task)
{
    static enum client_state (*const steps[CLIENT_CLOSED])(struct client *) = {
        [CLIENT_NEW] = greet,
        [CLIENT_SOCKS_GREETING] = arrival_socks_greeting,
        [CLIENT_SOCKS_PASSWORD] = arrival_socks_password,
        [CLIENT_SOCKS_REQUEST] = arrival_socks_request,
        [CLIENT_CAPTURED] = arrival_captured,
        [CLIENT_QUERYING] = arrival_querying,
        [CLIENT_IDLE] = read_request,
        [CLIENT_READING] = read_request,
        [CLIENT_BUSY] = follow_exchange,
        [CLIENT_CONNECTED] = sniff,
        [CLIENT_AWAITING_TURN] = await_turn,
        [CLIENT_AWAITING_LEAF] = await_leaf,
        [CLIENT_HANDSHAKING] = shake_hands,
        [CLIENT_MULTIPLEXED] = follow_streams,
        [CLIENT_CLOSING] = await_close,
    };
    struct client *client = CONTAINER_OF(task, struct client, task);
    while (client->state != CLIENT_CLOSED) {
        bool closes = client->caller.dismissed && client->state != CLIENT_BUSY &&
                      client->state != CLIENT_MULTIPLEXED && client->state != CLIENT_CLOSING;
        enum client_state next = closes ? client_close(client) : steps[client->state](client);
        if (next == client->state)
            return;
        client->state = next;
    }
    free_client(client);
}

static enum client_state capture(struct client *client, int fd, enum way way)
{
    struct endpoint destination;
    if (!socket_destination(fd, &destination))
        return client_close(client);
    struct authority to = {.host = {"localhost", sizeof "localhost" - 1}, .port = destination.port};
    client->caller.to_host_port = way != WAY_TRANSPARENT;
    if (way == WAY_TRANSPARENT)
        host_from_address(destination.address, &to.host);
    return arrival_capture(client, &to);
}

void client_start(int fd, const struct sockaddr *peer, enum way way, struct tenant *owner)
{
    struct client *client = allocate(sizeof *client);
    client->task.run = advance;
    caller_arrive(&client->caller, peer, owner, &client->task);
    timer_init(&client->timer, &client->task);
    client->connection = client->http1.connection = connection_new(fd, &client->task);
    connection_follow(&client->connection, &client->task);
    LIST_INSERT_HEAD(&clients, client, link);
    worker.counters->connections++;
    total_add(&worker.counters->totals.connections, 1);

    await_request(client, worker.settings.timeouts.head);
    client->state = way == WAY_PROXY        ? CLIENT_NEW
                    : way == WAY_DNS_STREAM ? CLIENT_QUERYING
                                            : capture(client, fd, way);
}

bool clients_shed_one(void)
{
    for (struct caller *caller; (caller = callers_choose_stranger());) {
        struct client *client = CONTAINER_OF(caller, struct client, caller);
        bool had_descriptor = client->connection != NULL;
        if (had_descriptor)
            connection_close(client->connection, CLOSE_AT_ONCE);
        free_client(client);
        if (had_descriptor)
            return true;
    }
    return false;
}

static void wake_all(void)
{
    struct client *client;
    LIST_FOREACH(client, &clients, link) {
        client->http1.last = true;
        task_post(&client->task);
    }
}

static void end_grace(struct task *task)
{
    (void)task;
    grace_is_over = true;
    wake_all();
}

void clients_drain(int64_t time)
{
    static struct task task = {.run = end_grace};
    static struct timer timer;
    static bool has_begun;
    if (!has_begun) {
        timer_init(&timer, &task);
        timer_set_in(&timer, SMALLER(time / 2, FIRST_REQUEST_GRACE));
    }
    has_begun = true;
    grace_is_over |= !time;
    wake_all();
}
