#include "proxy/net/connection.h"

#include "certs/openssl.h"
#include "proxy/net/socket.h"

#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define LINGER_TIME (5 * SECOND) /* of silence */
#define LINGER_TIME_MAX MINUTE
#define CUT_TIME_MAX (5 * SECOND)
#define CUT_POLL 10
#define STALL_POLL SECOND

/* TLS answers some messages by itself. A peer that provokes it and never reads is cut off. */
#define UNSENT_MAX (16 * CONNECTION_QUEUE_MAX)

static int64_t closing_patience = MINUTE;
static size_t closing_count;

/* One read for each time that the socket was reported ready, so no peer can hold the loop. */
static size_t receive(struct connection *connection, char *out, size_t size)
{
    if (!watch_take(&connection->readable) || connection->socket_inflow != INFLOW_OPEN)
        return 0;
    ssize_t count = recv(connection->fd, out, size, 0);
    if (count > 0)
        return (size_t)count;
    if (count == 0) {
        /* The kernel reports a reset once. If a write got that report, a read sees an end. */
        connection->socket_inflow = connection->was_reset ? INFLOW_FAILED : INFLOW_ENDED;
    } else if (errno != EAGAIN && errno != EINTR) {
        connection->socket_inflow = INFLOW_FAILED;
        connection->failure = strerror(errno);
    }
    return 0;
}

/* What the peer sent: the socket's bytes, less a carrier's TLS, whose end is the socket's end. */
static size_t receive_carried(struct connection *connection, char *out, size_t size)
{
    SSL *carrier = connection->carrier;
    size_t total = 0, count;
    if (!carrier || connection->socket_inflow != INFLOW_OPEN)
        return receive(connection, out, size);
    while (SSL_read_ex(carrier, out + total, size - total, &count) == 1) {
        total += count;
        if (total == size || !SSL_has_pending(carrier))
            return total;
    }
    int error = SSL_get_error(carrier, 0);
    if (error == SSL_ERROR_ZERO_RETURN) {
        connection->socket_inflow = INFLOW_ENDED;
    } else if (error != SSL_ERROR_WANT_READ) {
        connection->socket_inflow = INFLOW_FAILED;
        connection->failure = openssl_take_error();
    }
    return total;
}

static bool carrier_has_more(const struct connection *connection)
{
    return connection->carrier &&
           (SSL_has_pending(connection->carrier) || connection->socket_inflow != INFLOW_OPEN);
}

static bool is_carriers(const struct connection *connection, const BIO *bio)
{
    return connection->carrier && bio == SSL_get_rbio(connection->carrier);
}

/*
 * OpenSSL's view of the socket. It never sees the end or an error, which we keep apart ourselves,
 * and its writes never block, so SSL_write always takes everything.
 */
static int transport_read(BIO *bio, char *out, size_t size, size_t *count)
{
    struct connection *connection = BIO_get_data(bio);
    struct slice early = slice_first(buffer_slice(&connection->early), size);
    if (is_carriers(connection, bio)) {
        *count = receive(connection, out, size);
    } else if (early.length) {
        *count = early.length;
        memcpy(out, early.data, early.length);
        buffer_consume(&connection->early, early.length);
    } else {
        *count = receive_carried(connection, out, size);
    }
    BIO_clear_retry_flags(bio);
    if (!*count)
        BIO_set_retry_read(bio);
    return *count > 0;
}

static int transport_write(BIO *bio, const char *bytes, size_t size, size_t *count)
{
    struct connection *connection = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (connection->carrier && !is_carriers(connection, bio))
        return SSL_write_ex(connection->carrier, bytes, size, count);
    if (buffer_length(&connection->unsent) > UNSENT_MAX)
        return 0;
    buffer_add_bytes(&connection->unsent, bytes, size);
    *count = size;
    return 1;
}

static long transport_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO *transport_new(struct connection *connection)
{
    static BIO_METHOD *method;
    if (!method) {
        method = allocated(BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "connection"));
        BIO_meth_set_read_ex(method, transport_read);
        BIO_meth_set_write_ex(method, transport_write);
        BIO_meth_set_ctrl(method, transport_control);
    }
    BIO *bio = allocated(BIO_new(method));
    BIO_set_data(bio, connection);
    BIO_set_init(bio, 1);
    return bio;
}

/* What the owner's bytes go into first. NULL if that is the socket. */
static SSL *top_layer(const struct connection *connection)
{
    return connection->tls ? connection->tls : connection->carrier;
}

static void fail_tls(struct connection *connection)
{
    long verdict = SSL_get_verify_result(top_layer(connection));
    const char *reason = openssl_take_error();
    connection->failure = verdict == X509_V_OK ? reason : X509_verify_cert_error_string(verdict);
    connection->inflow = INFLOW_FAILED;
}

/* Interprets a call of OpenSSL's that brought no bytes. */
static void note_tls_result(struct connection *connection, int result)
{
    int error = SSL_get_error(connection->tls, result);
    if (error == SSL_ERROR_ZERO_RETURN)
        connection->inflow = INFLOW_ENDED;
    else if (error != SSL_ERROR_WANT_READ)
        fail_tls(connection);
    else if (connection->socket_inflow != INFLOW_OPEN)
        connection->inflow =
            connection->socket_inflow == INFLOW_ENDED ? INFLOW_UNCONFIRMED : INFLOW_FAILED;
}

static size_t decrypt(struct connection *connection, char *out, size_t size)
{
    size_t total = 0;
    if (connection->handshaking) {
        int result = SSL_do_handshake(connection->tls);
        connection->handshaking = result != 1;
        if (connection->handshaking) {
            note_tls_result(connection, result);
            connection->tls_has_more = false;
            return 0;
        }
        ERR_clear_error();
    }
    do {
        size_t count;
        int result = SSL_read_ex(connection->tls, out + total, size - total, &count);
        if (result != 1) {
            note_tls_result(connection, result);
            connection->tls_has_more = false;
            break;
        }
        total += count;
        connection->tls_has_more = SSL_has_pending(connection->tls) ||
                                   buffer_length(&connection->early) ||
                                   carrier_has_more(connection);
    } while (connection->tls_has_more && total < size);

    if (!buffer_length(&connection->early))
        buffer_free(&connection->early);
    return total;
}

/* Returns whether there is news for the owner. */
static bool fill_input(struct connection *connection)
{
    size_t room = CONNECTION_QUEUE_MAX - buffer_length(&connection->input);
    bool was_handshaking = connection->handshaking;
    if (connection->inflow != INFLOW_OPEN || !room ||
        !(connection->readable.ready || connection->tls_has_more))
        return false;
    if (connection->splices)
        return true;

    char *out = buffer_reserve(&connection->input, room);
    size_t count =
        connection->tls ? decrypt(connection, out, room) : receive_carried(connection, out, room);
    buffer_commit(&connection->input, count);
    if (!connection->tls) {
        connection->inflow = connection->socket_inflow;
        connection->tls_has_more = carrier_has_more(connection);
    }
    return count || connection->inflow != INFLOW_OPEN || was_handshaking != connection->handshaking;
}

static void encrypt_slice(struct connection *connection, struct slice plaintext)
{
    size_t written;
    if (plaintext.length && connection->outflow != OUTFLOW_FAILED) {
        /* Room for every record and its overhead at once. */
        buffer_reserve(&connection->unsent, plaintext.length + plaintext.length / 256 + 64);
        if (SSL_write_ex(top_layer(connection), plaintext.data, plaintext.length, &written) != 1) {
            fail_tls(connection);
            connection->outflow = OUTFLOW_FAILED;
        }
    }
}

static void encrypt_queued(struct connection *connection)
{
    encrypt_slice(connection, buffer_slice(&connection->plaintext));
    buffer_free(&connection->plaintext);
    connection->plaintext.secret = false;
}

static void fail_output(struct connection *connection, int cause)
{
    connection->was_reset |= cause != EPIPE;
    connection->failure = strerror(cause);
    connection->outflow = OUTFLOW_FAILED;
}

/* Returns whether any bytes left. */
static bool flush(struct connection *connection)
{
    encrypt_queued(connection);
    struct slice unsent = buffer_slice(&connection->unsent);
    bool possible = connection->outflow == OUTFLOW_OPEN || connection->outflow == OUTFLOW_ENDING;
    ssize_t count = 0;
    if (unsent.length && possible &&
        (!connection->writable.enabled || watch_take(&connection->writable)))
        count = send(connection->fd, unsent.data, unsent.length, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN && errno != EINTR) {
        fail_output(connection, errno);
        possible = false;
    }
    buffer_consume(&connection->unsent, count > 0 ? (size_t)count : 0);

    bool waiting = possible && buffer_length(&connection->unsent);
    watch_enable(&connection->writable, waiting);
    if (!waiting) {
        buffer_free(&connection->unsent);
        connection->unsent.secret = false;
    }
    if (!waiting && connection->outflow == OUTFLOW_ENDING) {
        shutdown(connection->fd, SHUT_WR);
        connection->outflow = OUTFLOW_ENDED;
    }
    return count > 0;
}

static void destroy(struct connection *connection, bool reset)
{
    if (!reset)
        socket_reset_on_close(connection->fd, false);
    watch_enable(&connection->readable, false);
    watch_enable(&connection->writable, false);
    timer_stop(&connection->patience);
    task_cancel(&connection->service);
    descriptor_close(&connection->fd);
    SSL_free(connection->tls);
    SSL_free(connection->carrier);
    buffer_free(&connection->input);
    buffer_free(&connection->early);
    buffer_free(&connection->plaintext);
    buffer_free(&connection->unsent);
    if (connection->place)
        *connection->place = NULL;
    task_post(connection->follower);
    free(connection);
    closing_count--;
}

/* What the kernel has taken from us and not yet sent, which a reset would drop. */
static size_t count_unsent_in_kernel(const struct connection *connection)
{
    int count;
    bool known = connection->outflow != OUTFLOW_FAILED &&
                 connection->socket_inflow != INFLOW_FAILED &&
                 ioctl(connection->fd, SIOCOUTQNSD, &count) == 0;
    return known ? (size_t)count : 0;
}

static void continue_cutting(struct connection *connection)
{
    flush(connection);
    size_t left = buffer_length(&connection->unsent) + count_unsent_in_kernel(connection);
    if (!left || clock_steady() >= connection->closed_at + CUT_TIME_MAX)
        destroy(connection, true);
    else
        timer_set_in(&connection->patience, CUT_POLL);
}

static void continue_closing(struct connection *connection)
{
    char discarded[16 * KIB];
    bool heard = receive(connection, discarded, sizeof discarded) > 0;
    watch_enable(&connection->readable, connection->socket_inflow == INFLOW_OPEN);
    if (connection->closing == CLOSE_CUT) {
        continue_cutting(connection);
        return;
    }

    bool progressed = flush(connection) || !timer_is_set(&connection->patience);
    bool sending = buffer_length(&connection->unsent) > 0;
    bool lingering = connection->closing == CLOSE_LINGERING &&
                     connection->outflow == OUTFLOW_ENDED && connection->readable.enabled;
    /* Many clients read a refusal only once they have sent their whole body. */
    if (heard && !sending && clock_steady() < connection->closed_at + LINGER_TIME_MAX)
        progressed = true;

    if (progressed)
        timer_set_in(&connection->patience, sending ? closing_patience : LINGER_TIME);
    if (!(sending || lingering) || timer_is_due(&connection->patience))
        destroy(connection, sending);
}

/* While reading is paused, no event would tell of a reset. */
static void poll_for_reset(struct connection *connection, bool stalled)
{
    if (stalled && timer_is_set(&connection->patience)) {
        if (!timer_is_due(&connection->patience))
            return;
        int cause = socket_error(connection->fd);
        if (cause)
            fail_output(connection, cause);
    }
    timer_set(&connection->patience, stalled ? clock_steady() + STALL_POLL : NEVER);
}

static bool can_take_more(const struct connection *connection)
{
    if (connection->splices)
        return !connection_is_full(connection->partner) &&
               connection->partner->outflow == OUTFLOW_OPEN;
    return buffer_length(&connection->input) < CONNECTION_QUEUE_MAX;
}

static void service(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, service);
    if (connection->closing) {
        continue_closing(connection);
        return;
    }

    bool was_full = connection_is_full(connection);
    bool had_failed = connection->outflow == OUTFLOW_FAILED;
    bool stalled = connection->readable.ready && !can_take_more(connection);
    bool is_spent = connection->readable.ready && connection->inflow != INFLOW_OPEN;
    bool news = fill_input(connection);
    poll_for_reset(connection, stalled);
    flush(connection);
    if (news || was_full != connection_is_full(connection) ||
        had_failed != (connection->outflow == OUTFLOW_FAILED))
        task_post(connection->owner);

    /* The watch stays on until it fires in vain, so a steady flow never has to touch it. */
    watch_enable(&connection->readable, !is_spent && !stalled);
    if (!buffer_length(&connection->input))
        buffer_free(&connection->input);
}

struct connection *connection_new(int fd, struct task *owner)
{
    struct connection *connection = allocate(sizeof *connection);
    connection->fd = fd;
    connection->owner = owner;
    connection->service.run = service;
    watch_init(&connection->readable, fd, EV_READ, &connection->service);
    watch_init(&connection->writable, fd, EV_WRITE, &connection->service);
    timer_init(&connection->patience, &connection->service);
    watch_enable(&connection->readable, true);
    return connection;
}

void connection_start_tls(struct connection *connection, SSL *tls)
{
    BIO *transport = transport_new(connection);
    SSL_set_bio(tls, transport, transport);
    encrypt_queued(connection); /* what was written before is not for this peer */
    connection->tls = tls;
    connection->early = connection->input;
    connection->input = (struct buffer){0};
    connection->inflow = INFLOW_OPEN;
    connection->handshaking = connection->tls_has_more = true;
    task_post(&connection->service);
}

void connection_sink_tls(struct connection *connection)
{
    encrypt_queued(connection);
    connection->carrier = TAKE(connection->tls);
    if (connection->inflow == INFLOW_UNCONFIRMED)
        connection->inflow = INFLOW_ENDED;
    if (connection->inflow != INFLOW_OPEN)
        connection->socket_inflow = connection->inflow;
}

void connection_consume(struct connection *connection, size_t size)
{
    buffer_consume(&connection->input, size);
    task_post(&connection->service);
}

struct buffer *connection_output(struct connection *connection, bool secret)
{
    struct buffer *output = top_layer(connection) ? &connection->plaintext : &connection->unsent;
    output->secret |= secret;
    task_post(&connection->service);
    return output;
}

void connection_write(struct connection *connection, struct slice data)
{
    struct buffer *output = connection_output(connection, false);
    if (top_layer(connection) && data.length >= SSL3_RT_MAX_PLAIN_LENGTH) {
        encrypt_queued(connection);
        encrypt_slice(connection, data);
    } else {
        buffer_add(output, data);
    }
}

bool connection_is_full(const struct connection *connection)
{
    return buffer_length(&connection->plaintext) + buffer_length(&connection->unsent) >=
           (connection->partner ? 1 : CONNECTION_QUEUE_MAX);
}

bool connection_is_sending(const struct connection *connection)
{
    return buffer_length(&connection->plaintext) || buffer_length(&connection->unsent);
}

void connection_end(struct connection *connection, bool confirmed)
{
    encrypt_queued(connection);
    if (connection->outflow != OUTFLOW_OPEN)
        return;
    if (connection->tls && confirmed && !connection->handshaking &&
        connection->inflow != INFLOW_FAILED && SSL_shutdown(connection->tls) < 0)
        ERR_clear_error();
    if (connection->carrier && connection->socket_inflow != INFLOW_FAILED &&
        SSL_shutdown(connection->carrier) < 0)
        ERR_clear_error();
    connection->outflow = OUTFLOW_ENDING;
    task_post(&connection->service);
}

bool connection_is_quiet(const struct connection *connection, bool ask_kernel)
{
    char byte;
    if (connection->tls_has_more || connection->readable.ready)
        return false;
    return !ask_kernel || (recv(connection->fd, &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN);
}

bool connection_has_ended(const struct connection *connection)
{
    return poll(&(struct pollfd){.fd = connection->fd, .events = POLLRDHUP}, 1, 0) > 0;
}

bool connection_can_show_cut(const struct connection *connection)
{
    int domain = AF_UNIX;
    socklen_t size = sizeof domain;
    return connection->tls ||
           (getsockopt(connection->fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 &&
            domain != AF_UNIX);
}

const char *connection_failure(const struct connection *connection)
{
    return connection->failure ? connection->failure : "the connection was closed";
}

void connection_follow(struct connection **place, struct task *task)
{
    (*place)->place = place;
    (*place)->follower = task;
}

void connection_close(struct connection *connection, enum closing how)
{
    if (connection->partner) {
        connection->partner->splices = connection->splices = false;
        task_post(&connection->partner->service);
        TAKE(connection->partner)->partner = NULL;
    }
    closing_count += !connection->closing;
    connection->closing = how;
    connection->closed_at = clock_steady();
    connection->owner = NULL;
    timer_stop(&connection->patience);
    if (how == CLOSE_AT_ONCE) {
        destroy(connection, true);
        return;
    }
    if (how != CLOSE_CUT)
        connection_end(connection, true);
    task_post(&connection->service);
}

void connections_set_patience(int64_t patience)
{
    closing_patience = patience;
}

size_t connections_closing(void)
{
    return closing_count;
}
