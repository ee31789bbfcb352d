/*
 * The benchmark's floor: it decrypts what one side sends and encrypts it for the other. There is no
 * HTTP, no pool and no log, and each client gets a connection of its own to the origin.
 *
 * Its sockets block, which spares it every queue and every read that finds nothing. That suits only
 * peers that take turns and keep up, as the load generator and the origin do.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

enum argument {
    PORT = 1,
    CERTIFICATE,
    KEY,
    ORIGIN_ADDRESS,
    ORIGIN_PORT,
    ORIGIN_HOST,
    ORIGIN_CA,
    ARGUMENT_COUNT,
};

enum {
    RECORD_SIZE = 16 * 1024,
    BATCH_SIZE = 256 * 1024, /* of one read or write */
    MAX_EVENTS = 64,
    MAX_DESCRIPTORS = 1024,
};

/* By descriptor. Both sides of a pair are open, or neither is. */
static struct side {
    SSL *tls;
    struct side *other;
} sides[MAX_DESCRIPTORS];

static SSL_CTX *accepting, *dialling;
static int poller;

static void require(bool holds, const char *what)
{
    if (!holds) {
        (void)fprintf(stderr, "relay: %s failed\n", what);
        ERR_print_errors_fp(stderr);
        _exit(EXIT_FAILURE);
    }
}

/* `attach` is bind or connect. */
static int make_socket(const char *address, const char *port, typeof(bind) *attach)
{
    const int on = 1;
    struct sockaddr_in name = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtoul(port, NULL, 10)),
    };
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    require(fd >= 0 && inet_pton(AF_INET, address, &name.sin_addr) == 1 &&
                setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
                attach(fd, (struct sockaddr *)&name, sizeof name) == 0,
            "opening a socket");
    return fd;
}

static void watch(int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

    require(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) == 0, "watching a socket");
}

static SSL_CTX *make_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    require(context, "starting TLS");
    SSL_CTX_clear_mode(context, SSL_MODE_AUTO_RETRY);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, BATCH_SIZE);
    return context;
}

static struct side *open_side(SSL_CTX *context, int fd)
{
    require(fd >= 0 && fd < MAX_DESCRIPTORS, "taking a connection");
    SSL *tls = SSL_new(context);
    BIO *input = BIO_new_socket(fd, BIO_CLOSE), *output = BIO_new_socket(fd, BIO_NOCLOSE);
    BIO *batch = BIO_new(BIO_f_buffer());

    require(tls && input && output && batch && BIO_set_write_buffer_size(batch, BATCH_SIZE),
            "allocating");
    SSL_set_bio(tls, input, BIO_push(batch, output));
    watch(fd);
    sides[fd].tls = tls;
    return &sides[fd];
}

static void close_pair(struct side *side)
{
    SSL_free(side->tls);
    SSL_free(side->other->tls);
    side->tls = side->other->tls = NULL;
    ERR_clear_error();
}

/* Passes on all that one read of the socket brings. Returns false once either side has ended. */
static bool pass_on(const struct side *from)
{
    char record[RECORD_SIZE];
    SSL *to = from->other->tls;

    do {
        int length = SSL_read(from->tls, record, sizeof record);
        if (length > 0 ? SSL_write(to, record, length) <= 0
                       : SSL_get_error(from->tls, length) != SSL_ERROR_WANT_READ) {
            return false;
        }
    } while (SSL_has_pending(from->tls));
    return BIO_flush(SSL_get_wbio(to)) == 1;
}

static void open_pair(int listener, char **argv)
{
    struct side *client = open_side(accepting, accept(listener, NULL, NULL));
    struct side *origin =
        open_side(dialling, make_socket(argv[ORIGIN_ADDRESS], argv[ORIGIN_PORT], connect));

    client->other = origin;
    origin->other = client;
    require(SSL_set1_host(origin->tls, argv[ORIGIN_HOST]) && SSL_connect(origin->tls) == 1,
            "the handshake with the origin");
    /* A request may have come with the end of the handshake. */
    if (SSL_accept(client->tls) != 1 || (SSL_has_pending(client->tls) && !pass_on(client))) {
        close_pair(client);
    }
}

int main(int argc, char **argv)
{
    if (argc != ARGUMENT_COUNT) {
        (void)fputs("usage: relay PORT CERTIFICATE KEY ORIGIN-IPV4 ORIGIN-PORT HOST CA\n", stderr);
        return EXIT_FAILURE;
    }
    accepting = make_context(TLS_server_method());
    dialling = make_context(TLS_client_method());
    SSL_CTX_set_verify(dialling, SSL_VERIFY_PEER, NULL);
    require(SSL_CTX_use_certificate_chain_file(accepting, argv[CERTIFICATE]) &&
                SSL_CTX_use_PrivateKey_file(accepting, argv[KEY], SSL_FILETYPE_PEM) &&
                SSL_CTX_load_verify_file(dialling, argv[ORIGIN_CA]),
            "loading the certificates");

    int listener = make_socket("127.0.0.1", argv[PORT], bind);
    poller = epoll_create1(0);
    require(poller >= 0 && listen(listener, SOMAXCONN) == 0 && signal(SIGPIPE, SIG_IGN) != SIG_ERR,
            "starting");
    watch(listener);

    for (;;) {
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_wait(poller, events, MAX_EVENTS, -1);
        bool has_caller = false;

        for (int i = 0; i < count; i++) {
            struct side *side = &sides[events[i].data.fd];
            has_caller |= events[i].data.fd == listener;
            if (side->tls && !pass_on(side)) {
                close_pair(side);
            }
        }
        /* Last, so that no event above is taken for one on a reused descriptor. */
        if (has_caller) {
            open_pair(listener, argv);
        }
    }
}
