/*
 * Gets a connection through the parent: looks the parent up, dials it, verifies it if it speaks
 * TLS, and sends CONNECT for one vetted address after another until one is granted.
 *
 * Nothing of the parent's replies but the status is ever repeated: its error pages may quote our
 * request, password and all.
 */
#pragma once

#include "common/reason.h"
#include "proxy/net/connection.h"
#include "proxy/net/parent.h"
#include "proxy/net/resolver.h"

/* As DIAL_STAGGER, but a parent has two connections to make. */
#define CROSSING_STAGGER SECOND

#define PROXY_AUTHENTICATION_REQUIRED 407

struct setback {
    enum reason reason;
    struct error error;
};

struct crossing;

/* Posts `owner` when there is news. It has no time-out of its own. `to` must outlive it. */
struct crossing *crossing_start(enum passage passage, enum scheme scheme,
                                const struct authority *to, const struct addresses *vetted,
                                struct task *owner);
void crossing_free(struct crossing *crossing);

/*
 * Gives up the connection, which is then as good as one to `*address`; for PASSAGE_FORWARDED it
 * leads only to the parent. Otherwise returns NULL, and `setback` has a reason unless it is to
 * wait.
 */
struct connection *crossing_take(struct crossing *crossing, struct address *address,
                                 struct setback *setback);

/* Puts into words a status with which the parent turned down a connection or a request. */
void setback_from_status(struct setback *setback, unsigned status, const struct authority *to);
