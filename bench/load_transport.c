/* The load generator's way to the proxy: TCP, a CONNECT if it takes one, and TLS. */
#include "bench/load.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    REDIAL_MICROSECONDS = 100
};

static int dial(const struct options *options)
{
    const int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    require(fd >= 0 && setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0,
            "making a socket");
    while (connect(fd, (const struct sockaddr *)&options->proxy, sizeof options->proxy) != 0) {
        if (errno != ECONNREFUSED || !options->awaits_proxy) {
            fail("connecting to the proxy", strerror(errno));
        }
        usleep(REDIAL_MICROSECONDS);
    }
    return fd;
}

static void send_connect(int fd, const struct options *options)
{
    char authorization[MAX_LINE] = "";
    char encoded[2 * MAX_CREDENTIALS];

    if (options->credentials) {
        EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)options->credentials,
                        (int)strlen(options->credentials));
        (void)snprintf(authorization, sizeof authorization, "Proxy-Authorization: Basic %s\r\n",
                       encoded);
    }
    require(dprintf(fd, "CONNECT %s:%d HTTP/1.1\r\nHost: %s:%d\r\n%s\r\n", options->host,
                    options->port, options->host, options->port, authorization) > 0,
            "sending CONNECT");
}

static void await_tunnel(int fd)
{
    char head[RECORD_SIZE];
    size_t length = 0;

    do {
        ssize_t count = read(fd, head + length, sizeof head - length);
        if (count <= 0) {
            fail("CONNECT", "the proxy closed the connection");
        }
        length += (size_t)count;
    } while (http1_take_head(head, length) == 0);
}

SSL_CTX *transport_make_context(const char *ca_file)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());

    require(context && SSL_CTX_load_verify_file(context, ca_file), "loading the CA");
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

static void offer_protocol(SSL *tls, const char *name)
{
    char list[UINT8_MAX];
    int length = snprintf(list, sizeof list, "%c%s", (int)strlen(name), name);

    require(SSL_set_alpn_protos(tls, (const unsigned char *)list, (unsigned)length) == 0,
            "offering a protocol");
}

static void check_protocol(const SSL *tls, const char *name)
{
    const unsigned char *chosen = NULL;
    unsigned length = 0;

    SSL_get0_alpn_selected(tls, &chosen, &length);
    if (length != strlen(name) || memcmp(chosen, name, length) != 0) {
        fail("the proxy did not choose the protocol", name);
    }
}

static void check_handshake(SSL *tls, const char *expected)
{
    char negotiated[MAX_LINE];

    (void)snprintf(negotiated, sizeof negotiated, "%s %s %s", SSL_get_version(tls),
                   SSL_get_cipher_name(tls),
                   SSL_group_to_name(tls, (int)SSL_get_negotiated_group(tls)));
    if (strcasecmp(negotiated, expected) != 0) {
        fail("the proxy negotiated other TLS settings", negotiated);
    }
    require(!SSL_session_reused(tls), "making a full handshake");
}

SSL *transport_open(SSL_CTX *context, const struct options *options)
{
    const char *alpn = options->protocol->alpn;
    int fd = dial(options);

    if (options->send_connect) {
        send_connect(fd, options);
        await_tunnel(fd);
    }
    SSL *tls = SSL_new(context);
    require(tls && SSL_set_fd(tls, fd) && SSL_set1_host(tls, options->host) &&
                SSL_set_tlsext_host_name(tls, options->host),
            "setting up TLS");
    if (alpn) {
        offer_protocol(tls, alpn);
    }
    require(SSL_connect(tls) == 1, "TLS handshake");
    check_handshake(tls, options->tls);
    if (alpn) {
        check_protocol(tls, alpn);
    }
    require(evutil_make_socket_nonblocking(fd) == 0, "setting up the socket");
    return tls;
}

void transport_close(SSL *tls)
{
    SSL_shutdown(tls);
    close(SSL_get_fd(tls));
    SSL_free(tls);
}

size_t transport_read(SSL *tls, void *buffer, size_t size)
{
    size_t length = 0;

    if (SSL_read_ex(tls, buffer, size, &length)) {
        return length;
    }
    if (SSL_get_error(tls, 0) != SSL_ERROR_WANT_READ) {
        fail("receiving", "the proxy closed the connection");
    }
    return 0;
}

void transport_write(SSL *tls, const void *data, size_t length)
{
    struct pollfd room = {.fd = SSL_get_fd(tls), .events = POLLOUT};

    for (size_t sent; !SSL_write_ex(tls, data, length, &sent);) {
        require(SSL_get_error(tls, 0) == SSL_ERROR_WANT_WRITE && poll(&room, 1, -1) == 1,
                "sending");
    }
}
