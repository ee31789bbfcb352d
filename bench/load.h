/*
 * What the parts of the load generator share. load.c says how it is used. Nothing here returns an
 * error: whatever goes wrong ends the program.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <event2/event.h>
#include <openssl/ssl.h>

enum {
    MAX_CREDENTIALS = 256,
    MAX_LINE = 1024,
    RECORD_SIZE = 16 * 1024,
};

struct options {
    uint16_t proxy_port; /* on 127.0.0.1 */
    const char *host;
    uint16_t port;
    const char *ca_file;
    size_t connections;
    size_t streams; /* at once, on each connection */
    const struct protocol *protocol;
    bool send_connect;
    const char *credentials;
};

/* The work in hand. All connections draw on it, and it is done when nothing is unanswered. */
struct batch {
    char path[MAX_LINE];
    uint64_t body_length;
    uint64_t rate;
    uint64_t stall_ms;
    uint64_t unsent;
    uint64_t unanswered;
    uint64_t bytes_read;
    double started;
};

/* A version of HTTP. `open` makes the `connection` that the others take. */
struct protocol {
    const char *alpn; /* that the proxy must choose; with NULL, none is offered */

    /* Borrows all its arguments until `close`. */
    void *(*open)(SSL *tls, struct event_base *loop, struct batch *batch,
                  const struct options *options);
    void (*close)(void *connection);

    /* Each sets a connection to work on the command of that name. NULL if the version cannot. */
    void (*get)(void *connection);
    void (*hold)(void *connection);
    void (*drop)(void *connection);
};

extern const struct protocol http1, http2;

_Noreturn void fail(const char *what, const char *detail);

static inline void require(bool holds, const char *what)
{
    if (!holds) {
        fail(what, "failed");
    }
}

/* In seconds, on a steady clock. */
double now(void);

/*
 * Returns the length of the HTTP/1.1 head that starts `data`, now a C string, or 0 if it is
 * incomplete. It must be a 200, and fit in RECORD_SIZE.
 */
size_t http1_take_head(char *data, size_t length);

SSL_CTX *transport_make_context(const char *ca_file);

/* Blocks until the CONNECT, if any, and the handshake are done. The result no longer blocks. */
SSL *transport_open(SSL_CTX *context, const struct options *options);
void transport_close(SSL *tls);

/* Reads once, and returns 0 if there was nothing to read. */
size_t transport_read(SSL *tls, void *buffer, size_t size);

/* There is no queue, so the caller keeps less outstanding than a socket's buffer holds. */
void transport_write(SSL *tls, const void *data, size_t length);
