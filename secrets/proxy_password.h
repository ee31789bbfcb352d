/*
 * The upstream proxy's password. It is in the store like any secret, bound to the proxy's host, but
 * under a name that no rule may grant and with no variable for a sandbox to see.
 */
#pragma once

#include "secrets/secret.h"

/* Checks what a change would make of it. `secrets` is the set that it would go into. */
MUST_USE bool proxy_password_check(const struct secrets *secrets, const struct secret *secret,
                                   struct error *error);

/* NULL unless one is stored, and may go to `proxy`. */
const struct secret *proxy_password_find(const struct secrets *store, const struct host *proxy);

/* Appends the value of Proxy-Authorization, if there is one, to a buffer that is marked secret. */
void proxy_password_render(const struct secrets *store, const struct host *proxy,
                           struct buffer *out);
