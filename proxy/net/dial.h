/*
 * Connects to the first of several addresses that answers. An attempt starts when the one before
 * has failed or has been waiting a moment (RFC 8305). Only the given addresses are ever dialled.
 */
#pragma once

#include "proxy/net/resolver.h"

#define DIAL_STAGGER 250

struct dial;

/* Posts `owner` when the dial has an outcome. It has no time-out of its own. */
struct dial *dial_start(const struct addresses *addresses, uint16_t port, struct task *owner);
void dial_free(struct dial *dial);

/*
 * Gives up the connected socket, and says where it leads. Otherwise returns -1, and errno is
 * EINPROGRESS or why the last attempt failed.
 */
int dial_take(struct dial *dial, struct address *address);
