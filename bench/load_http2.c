/* The load in HTTP/2: a new request takes the place of each that is answered. */
#include "bench/load.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <nghttp2/nghttp2.h>

enum {
    STREAM_WINDOW = NGHTTP2_INITIAL_WINDOW_SIZE,
    CONNECTION_WINDOW = 1 << 30, /* so that a held stream uses up only its own */
};

struct stream {
    int32_t id; /* 0 while no request is outstanding */
    uint64_t expected, received;
    bool has_status, has_length, has_ended;
};

struct connection {
    struct batch *batch;
    SSL *tls;
    struct event *readable;
    nghttp2_session *session;
    char authority[MAX_LINE];
    uint8_t output[2 * RECORD_SIZE];
    struct stream held;
    size_t stream_count;
    struct stream streams[];
};

static void check(ssize_t result, const char *what)
{
    if (result < 0) {
        fail(what, nghttp2_strerror((int)result));
    }
}

/* Requests */

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                        NGHTTP2_NV_FLAG_NONE};
}

static void submit_request(struct connection *connection, struct stream *stream)
{
    const nghttp2_nv fields[] = {
        field(":method", "GET"),
        field(":scheme", "https"),
        field(":authority", connection->authority),
        field(":path", connection->batch->path),
        field("user-agent", "load"),
        field("accept", "*/*"),
    };
    int32_t id = nghttp2_submit_request(connection->session, NULL, fields,
                                        sizeof fields / sizeof *fields, NULL, stream);

    check(id, "making a request");
    *stream = (struct stream){.id = id, .expected = connection->batch->body_length};
}

static void submit_next_request(struct connection *connection, struct stream *stream)
{
    stream->id = 0;
    if (connection->batch->unsent > 0) {
        connection->batch->unsent--;
        submit_request(connection, stream);
    }
}

/* Sends all the frames that wait in one write, as real clients do. */
static void flush(struct connection *connection)
{
    size_t length = 0;
    const uint8_t *frame = NULL;

    for (ssize_t size; (size = nghttp2_session_mem_send(connection->session, &frame)) != 0;) {
        check(size, "sending");
        require((size_t)size <= sizeof connection->output - length, "gathering frames");
        memcpy(connection->output + length, frame, (size_t)size);
        length += (size_t)size;
    }
    if (length > 0) {
        transport_write(connection->tls, connection->output, length);
    }
}

/* Replies. A dropped stream has no user data, and whatever still comes for it is ignored. */

/* nghttp2 ends names and values with a NUL, and lets none through inside them. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *argument)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    const char *text = (const char *)value;

    (void)name_length, (void)value_length, (void)flags, (void)argument;
    if (stream && strcmp((const char *)name, ":status") == 0) {
        if (strcmp(text, "200") != 0) {
            fail("the reply is not a 200", text);
        }
        stream->has_status = true;
    }
    if (stream && strcmp((const char *)name, "content-length") == 0) {
        if (strtoull(text, NULL, 10) != stream->expected) {
            fail("the reply has the wrong length", text);
        }
        stream->has_length = true;
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t length, void *argument)
{
    struct connection *connection = argument;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);

    (void)flags, (void)data;
    check(nghttp2_session_consume_connection(session, length), "opening the window");
    if (!stream) {
        return 0;
    }
    stream->received += length;
    if (stream != &connection->held) {
        check(nghttp2_session_consume_stream(session, id, length), "opening the window");
    } else if (stream->received == STREAM_WINDOW) {
        connection->batch->unanswered--;
    }
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *argument)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    bool is_message = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;

    (void)argument;
    if (frame->hd.type == NGHTTP2_GOAWAY) {
        fail("the proxy sent GOAWAY", nghttp2_http2_strerror(frame->goaway.error_code));
    }
    if (stream && is_message && frame->hd.flags & NGHTTP2_FLAG_END_STREAM) {
        stream->has_ended = true;
    }
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *argument)
{
    struct connection *connection = argument;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);

    if (!stream) {
        return 0;
    }
    if (stream == &connection->held) {
        fail("the held download ended", nghttp2_http2_strerror(code));
    }
    if (!stream->has_ended) {
        fail("a stream was reset", nghttp2_http2_strerror(code));
    }
    if (!stream->has_status || !stream->has_length || stream->received != stream->expected) {
        fail("bad reply", "the status, the length or some of the body is missing");
    }
    connection->batch->unanswered--;
    submit_next_request(connection, stream);
    return 0;
}

static void on_readable(evutil_socket_t fd, short events, void *argument)
{
    struct connection *connection = argument;
    uint8_t input[RECORD_SIZE];

    (void)fd, (void)events;
    for (size_t length; (length = transport_read(connection->tls, input, sizeof input)) > 0;) {
        check(nghttp2_session_mem_recv(connection->session, input, length), "receiving");
    }
    flush(connection);
    if (!nghttp2_session_want_read(connection->session)) {
        fail("receiving", "the proxy broke the rules of HTTP/2");
    }
}

/* Commands */

static void get(void *argument)
{
    struct connection *connection = argument;

    for (size_t i = 0; i < connection->stream_count; i++) {
        submit_next_request(connection, &connection->streams[i]);
    }
    flush(connection);
}

static void hold(void *argument)
{
    struct connection *connection = argument;

    if (connection->held.id) {
        fail("hold", "a download is already held");
    }
    submit_request(connection, &connection->held);
    flush(connection);
}

static void drop(void *argument)
{
    struct connection *connection = argument;
    int32_t id = connection->held.id;

    if (!id) {
        fail("drop", "no download is held");
    }
    check(nghttp2_session_set_stream_user_data(connection->session, id, NULL), "drop");
    check(nghttp2_submit_rst_stream(connection->session, NGHTTP2_FLAG_NONE, id, NGHTTP2_CANCEL),
          "drop");
    connection->held.id = 0;
    flush(connection);
}

/* Connections */

static nghttp2_session *make_session(struct connection *connection)
{
    const nghttp2_settings_entry no_push = {NGHTTP2_SETTINGS_ENABLE_PUSH, 0};
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    nghttp2_session *session = NULL;

    check(nghttp2_session_callbacks_new(&callbacks), "starting HTTP/2");
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    check(nghttp2_option_new(&option), "starting HTTP/2");
    nghttp2_option_set_no_auto_window_update(option, 1);
    check(nghttp2_session_client_new2(&session, callbacks, connection, option), "starting HTTP/2");
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);

    check(nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, &no_push, 1), "starting HTTP/2");
    check(nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW),
          "starting HTTP/2");
    return session;
}

static void *open_connection(SSL *tls, struct event_base *loop, struct batch *batch,
                             const struct options *options)
{
    struct connection *connection =
        calloc(1, sizeof *connection + options->streams * sizeof *connection->streams);

    require(connection, "allocating");
    connection->batch = batch;
    connection->tls = tls;
    connection->stream_count = options->streams;
    require((size_t)snprintf(connection->authority, sizeof connection->authority, "%s:%d",
                             options->host, options->port) < sizeof connection->authority,
            "writing the authority");
    connection->session = make_session(connection);
    connection->readable =
        event_new(loop, SSL_get_fd(tls), EV_READ | EV_PERSIST, on_readable, connection);
    require(connection->readable && event_add(connection->readable, NULL) == 0,
            "watching the connection");
    flush(connection);
    return connection;
}

static void close_connection(void *argument)
{
    struct connection *connection = argument;

    check(nghttp2_session_terminate_session(connection->session, NGHTTP2_NO_ERROR), "closing");
    flush(connection);
    nghttp2_session_del(connection->session);
    event_free(connection->readable);
    free(connection);
}

const struct protocol http2 = {
    .alpn = NGHTTP2_PROTO_VERSION_ID,
    .open = open_connection,
    .close = close_connection,
    .get = get,
    .hold = hold,
    .drop = drop,
};
