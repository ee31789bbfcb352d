/*
 * Which sandbox a client is. It has up to three signs: the listener that it came to, its source
 * address, and a password. One is enough, and all that it has must agree.
 */
#pragma once

#include "proxy/worker/tenant.h"

/* Where a connection came from. */
struct peer {
    bool unix_socket;
    struct address address; /* unless it is a Unix socket */

    struct tenant *claimant;   /* whom the listener or the address names, if anyone */
    bool by_source;            /* the address does */
    bool disputed;             /* the two name different sandboxes */
    struct address_text label; /* for the record */
};

struct credentials {
    struct slice name, password;
};

/* `owner` is the sandbox whose own listener it came to, or NULL. */
void peer_describe(struct peer *peer, const struct sockaddr *name, struct tenant *owner);
void peer_forget(struct peer *peer);

/*
 * `credentials` may be NULL. Returns NULL for a stranger, and for a wrong password even where none
 * is needed.
 */
struct tenant *identify(const struct peer *peer, const struct credentials *credentials);

/* The same from the value of Proxy-Authorization, which has NULL data if there was none. */
struct tenant *identify_by_header(const struct peer *peer, struct slice header);
