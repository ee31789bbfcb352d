/*
 * Lets a client that sent no CONNECT take the same path as one that did. A doorway is the client's
 * stream for that one exchange: it turns the reply into what the client expects, and then passes
 * the bytes of the tunnel.
 */
#pragma once

#include "common/host.h"
#include "proxy/http/http1.h"

struct doorway {
    struct stream stream;
    struct http1 *http1;
    bool socks; /* the client waits for a SOCKS reply; otherwise it believes itself connected */
    bool open;
};

/* Returns the CONNECT that the client would have sent. */
struct part doorway_start(struct doorway *doorway, struct http1 *http1, bool socks,
                          const struct authority *to);
