/*
 * A client's connection, from accept to close. It waits for requests, hands each to an exchange,
 * and after a CONNECT that is to be inspected it plays the origin's part in TLS.
 */
#pragma once

#include "proxy/worker/exchange.h"

/* Takes over an accepted socket. `owner` is the sandbox whose own listener it came to, or NULL. */
void client_start(int fd, const struct sockaddr *peer, enum way way, struct tenant *owner);

/*
 * Closes the idle connections, but gives new ones a little of `time` for their first request. The
 * others close when their exchange ends.
 */
void clients_drain(int64_t time);

/* Frees a descriptor by dropping a stranger, if there is one to drop. */
bool clients_shed_one(void);

/* Whether it has closed its side, even if what it sent before that is still unread. */
bool client_has_hung_up(const struct caller *caller);
