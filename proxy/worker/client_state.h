/* The inside of a client, for client.c, which runs it, and arrival.c, which has its other ways in.
 */
#pragma once

#include "proxy/http/http2.h"
#include "proxy/net/tls.h"
#include "proxy/worker/doorway.h"
#include "proxy/worker/exchange.h"
#include "proxy/worker/leaves.h"

/* Each state has a function, which returns the next state, or its own if it has to wait. */
enum client_state {
    CLIENT_NEW, /* the first byte will tell SOCKS from HTTP */
    CLIENT_SOCKS_GREETING,
    CLIENT_SOCKS_PASSWORD,
    CLIENT_SOCKS_REQUEST,
    CLIENT_CAPTURED, /* it believes itself connected, and its first bytes will say what it wants */
    CLIENT_QUERYING, /* it speaks DNS */

    CLIENT_IDLE,      /* no byte of the next request has come */
    CLIENT_READING,   /* some of its head has */
    CLIENT_BUSY,      /* an exchange has the stream */
    CLIENT_CONNECTED, /* after a CONNECT: the first byte will tell TLS from plain HTTP */
    CLIENT_AWAITING_TURN,
    CLIENT_AWAITING_LEAF,
    CLIENT_HANDSHAKING,
    CLIENT_MULTIPLEXED, /* it speaks HTTP/2, and has any number of exchanges */

    CLIENT_CLOSING, /* it keeps its seat until its descriptor is free */
    CLIENT_CLOSED,
};

struct client {
    enum client_state state;
    struct task task;
    struct timer timer;
    LIST_ENTRY(client) link;
    struct caller caller;
    struct connection *connection; /* NULL once it has been freed */
    struct http1 http1;
    struct http2 *http2;
    bool sending; /* its timer is for HTTP/2 streams whose exchanges have ended */
    bool is_used; /* it has had an exchange, besides an inspected CONNECT */

    struct doorway doorway;
    bool unrecorded; /* it was captured, and has not yet had an exchange */

    struct turn leaf_turn;
    struct leaf_request leaf;
    struct expected_name expected;
};

/* client.c */

enum client_state client_close(struct client *client);

/* Whether to stop waiting for more of its bytes. */
bool client_has_lapsed(const struct client *client);

/* Records a connection that ends before it has made a request, and closes it. */
enum client_state client_refuse(struct client *client, enum reason reason);

/* arrival.c */

enum client_state arrival_capture(struct client *client, const struct authority *to);
enum client_state arrival_socks_greeting(struct client *client);
enum client_state arrival_socks_password(struct client *client);
enum client_state arrival_socks_request(struct client *client);
enum client_state arrival_captured(struct client *client);
enum client_state arrival_querying(struct client *client);

/*
 * A captured client is let into TLS even for a host that is refused, so that its request can be
 * told why. If it leaves without making one, this starts the exchange that records the refusal.
 */
bool arrival_refuses_late(struct client *client);
