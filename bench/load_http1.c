/* The load in HTTP/1.1: one request at a time on each keep-alive connection. */
#include "bench/load.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    STALL_EVERY = 128 * 1024 * 1024,
    EVENT_MARK = '}', /* once in each event, and never in a chunk's framing */
};

enum state {
    IDLE,         /* no request is outstanding, so any data is an error */
    READING_HEAD, /* `buffer` holds the `received` bytes of the head so far */
    READING_BODY, /* `received` bytes of the body have been counted and dropped */
    SUBSCRIBING,  /* as READING_HEAD, for a stream of events */
    SUBSCRIBED,   /* each event counts as an answer, and the reply never ends */
};

struct connection {
    const struct options *options;
    struct batch *batch;
    SSL *tls;
    struct event *readable;
    struct event *rested;
    char request[2 * MAX_LINE];
    size_t request_length;
    enum state state;
    uint64_t received;
    char buffer[RECORD_SIZE];
};

/* Replies */

size_t http1_take_head(char *data, size_t length)
{
    static const char success[] = "HTTP/1.1 200 ";
    char *end = memmem(data, length, "\r\n\r\n", 4);

    if (!end) {
        if (length == RECORD_SIZE) {
            fail("bad reply", "the head is too long");
        }
        return 0;
    }
    *end = '\0';
    if (strncmp(data, success, sizeof success - 1) != 0) {
        fail("the reply is not a 200", data);
    }
    return (size_t)(end - data) + 4;
}

static void check_content_length(const char *head, uint64_t expected)
{
    static const char name[] = "\r\ncontent-length:";
    const char *field = strcasestr(head, name);

    if (!field || strtoull(field + sizeof name - 1, NULL, 10) != expected) {
        fail("the reply has the wrong length", head);
    }
}

/* Batches */

static void send_body(SSL *tls, uint64_t length)
{
    static const char piece[RECORD_SIZE];

    while (length > 0) {
        size_t size = length < sizeof piece ? (size_t)length : sizeof piece;
        transport_write(tls, piece, size);
        length -= size;
    }
}

static void send_next_request(struct connection *connection)
{
    struct batch *batch = connection->batch;

    connection->state = IDLE;
    connection->received = 0;
    if (batch->unsent == 0) {
        return;
    }
    transport_write(connection->tls, connection->request, connection->request_length);
    send_body(connection->tls, batch->upload_length);
    batch->unsent--;
    connection->state = READING_HEAD;
}

/* Reads once, and returns false if there was nothing to read. */
static bool receive(struct connection *connection)
{
    bool is_in_head = connection->state == READING_HEAD || connection->state == SUBSCRIBING;
    size_t kept = is_in_head ? (size_t)connection->received : 0;
    size_t length = transport_read(connection->tls, connection->buffer + kept, RECORD_SIZE - kept);

    connection->received += length;
    connection->batch->bytes_read += length;
    return length > 0;
}

/* Checks what has been received, and returns true once it is a whole reply. */
static bool reply_is_complete(struct connection *connection)
{
    uint64_t expected = connection->batch->body_length;

    if (connection->state == READING_HEAD) {
        size_t head_length = http1_take_head(connection->buffer, (size_t)connection->received);
        if (head_length == 0) {
            return false;
        }
        check_content_length(connection->buffer, expected);
        connection->received -= head_length;
        connection->state = READING_BODY;
    }
    if (connection->state == IDLE || connection->received > expected) {
        fail("bad reply", "data after the end of the body");
    }
    return connection->received == expected;
}

static void count_events(struct connection *connection)
{
    size_t start = 0;

    if (connection->state == SUBSCRIBING) {
        start = http1_take_head(connection->buffer, (size_t)connection->received);
        if (start == 0) {
            return;
        }
        connection->state = SUBSCRIBED;
    }
    for (size_t i = start; i < connection->received; i++) {
        if (connection->buffer[i] == EVENT_MARK && connection->batch->unanswered-- == 0) {
            fail("bad reply", "more events than were sent");
        }
    }
    connection->received = 0;
}

/* Stops reading for as long as the batch is ahead of its rate, and returns true if it did. */
static bool rest_if_early(struct connection *connection)
{
    const struct batch *batch = connection->batch;

    if (batch->rate == 0) {
        return false;
    }
    uint64_t stalled_ms = batch->bytes_read / STALL_EVERY * batch->stall_ms;
    double due = (double)batch->bytes_read / (double)batch->rate + (double)stalled_ms / 1e3;
    long early_ms = (long)((batch->started + due - now()) * 1e3);
    if (early_ms <= 0) {
        return false;
    }
    struct timeval rest = {.tv_sec = early_ms / 1000, .tv_usec = early_ms % 1000 * 1000};
    require(event_del(connection->readable) == 0, "pausing");
    require(evtimer_add(connection->rested, &rest) == 0, "pausing");
    return true;
}

static void on_readable(evutil_socket_t fd, short events, void *argument)
{
    struct connection *connection = argument;

    (void)fd;
    (void)events;
    while (receive(connection)) {
        if (connection->state == SUBSCRIBING || connection->state == SUBSCRIBED) {
            count_events(connection);
        } else if (reply_is_complete(connection)) {
            connection->batch->unanswered--;
            send_next_request(connection);
            return;
        }
        if (rest_if_early(connection)) {
            return;
        }
    }
}

static void on_rested(evutil_socket_t fd, short events, void *argument)
{
    struct connection *connection = argument;

    require(event_add(connection->readable, NULL) == 0, "resuming");
    /* OpenSSL may hold data that the socket will not announce again. */
    on_readable(fd, events, connection);
}

static void start(struct connection *connection, const char *method, const char *more_fields)
{
    const struct options *options = connection->options;
    char authorization[MAX_LINE] = "";

    if (options->token) {
        (void)snprintf(authorization, sizeof authorization, "Authorization: Bearer %s\r\n",
                       options->token);
    }
    connection->request_length = (size_t)snprintf(
        connection->request, sizeof connection->request,
        "%s %s HTTP/1.1\r\nHost: %s:%d\r\nUser-Agent: load\r\nAccept: */*\r\n%s%s\r\n", method,
        connection->batch->path, options->host, options->port, authorization, more_fields);
    require(connection->request_length < sizeof connection->request, "writing the request");
    send_next_request(connection);
}

static void get(void *argument)
{
    start(argument, "GET", "");
}

static void put(void *argument)
{
    struct connection *connection = argument;
    char length[MAX_LINE];

    (void)snprintf(length, sizeof length, "Content-Length: %" PRIu64 "\r\n",
                   connection->batch->upload_length);
    start(connection, "PUT", length);
}

static void subscribe(void *argument)
{
    struct connection *connection = argument;

    get(connection);
    connection->state = SUBSCRIBING;
}

/* Connections */

static void *open_connection(SSL *tls, struct event_base *loop, struct batch *batch,
                             const struct options *options)
{
    struct connection *connection = calloc(1, sizeof *connection);

    require(connection, "allocating");
    connection->options = options;
    connection->batch = batch;
    connection->tls = tls;
    connection->readable =
        event_new(loop, SSL_get_fd(tls), EV_READ | EV_PERSIST, on_readable, connection);
    connection->rested = evtimer_new(loop, on_rested, connection);
    require(connection->readable && connection->rested &&
                event_add(connection->readable, NULL) == 0,
            "watching the connection");
    return connection;
}

static void close_connection(void *argument)
{
    struct connection *connection = argument;

    event_free(connection->readable);
    event_free(connection->rested);
    free(connection);
}

const struct protocol http1 = {
    .open = open_connection,
    .close = close_connection,
    .get = get,
    .put = put,
    .subscribe = subscribe,
};
