/*
 * Accepts clients. It gives way to a worker that has fewer, and holds back when descriptors run
 * short: they then wait in the backlog.
 */
#pragma once

#include "proxy/worker/tenant.h"

/* Takes over a listening socket. `owner` is the sandbox whose own it is, or NULL. */
void acceptor_add(int fd, enum way way, struct tenant *owner);
size_t acceptor_count(void);

void acceptors_close_own(struct tenant *owner);
void acceptors_close(void);
