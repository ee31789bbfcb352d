/*
 * What the parts of the load generator share. load.c and load_commands.c say how it is used.
 * Nothing here returns an error: whatever goes wrong ends the program.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include <event2/event.h>
#include <openssl/ssl.h>

enum {
    MAX_CONNECTIONS = 20000,
    MAX_CREDENTIALS = 256,
    MAX_LINE = 1024,
    RECORD_SIZE = 16 * 1024,
};

struct options {
    struct sockaddr_in proxy;
    bool awaits_proxy; /* which may not be listening yet */
    const char *host;
    uint16_t port;
    const char *ca_file;
    const char *tls;   /* "PROTOCOL CIPHER GROUP", which every handshake must end in */
    const char *token; /* for the origin, where no proxy adds it */
    size_t streams;    /* at once, on each connection */
    const struct protocol *protocol;
    bool send_connect;
    const char *credentials;
};

/* The work in hand. All connections draw on it, and it is done when nothing is unanswered. */
struct batch {
    char path[MAX_LINE];
    uint64_t body_length;
    uint64_t upload_length; /* makes each request a PUT */
    uint64_t rate;
    uint64_t stall_ms;
    uint64_t unsent;
    uint64_t unanswered;
    uint64_t bytes_read;
    double started;
};

typedef void starter(void *connection);

/* A version of HTTP. `open` makes the `connection` that the others take. */
struct protocol {
    const char *alpn; /* that the proxy must choose; with NULL, none is offered */

    /* Borrows all its arguments until `close`. */
    void *(*open)(SSL *tls, struct event_base *loop, struct batch *batch,
                  const struct options *options);
    void (*close)(void *connection);

    /* Each sets a connection to work on the command of that name. NULL if the version cannot. */
    starter *get, *put, *subscribe, *hold, *drop;
};

extern const struct protocol http1, http2;

struct link {
    SSL *tls;
    void *connection; /* the protocol's */
};

/* All that lasts from one command to the next. */
struct load {
    struct options options;
    SSL_CTX *context;
    struct event_base *loop;
    struct batch batch;
    size_t link_count;
    struct link links[MAX_CONNECTIONS];
};

/* Takes the signals that commands use. */
void commands_prepare(void);

/* Carries out one line, which it alters, and prints the answer. */
void command_run(struct load *load, char *line);

void link_close(const struct load *load, struct link link);

uint64_t parse_number(const char *text, uint64_t least, uint64_t most);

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

/* There is no queue: it blocks while the socket is full. */
void transport_write(SSL *tls, const void *data, size_t length);
