/*
 * Passes bytes between two bare sockets inside the kernel. A process has one pipe for all of them,
 * which is empty again before anything else runs: what the sink does not take at once joins its
 * ordinary queue.
 */
#pragma once

#include "proxy/net/connection.h"

#define SPLICE_MAX (256 * KIB)

/*
 * The two stop reading ahead, and their owner is told when `splice_take` may find something. It
 * lasts until either is closed. Where it cannot be done, or no longer, they read as before.
 */
void splice_pair(struct connection *one, struct connection *other);

/* Fills the pipe, if the source has bytes and its partner is idle. Returns how many there are. */
size_t splice_take(struct connection *source);

/* Must follow at once. Sends the partner the first `allowed` of the bytes, and drops the rest. */
void splice_give(struct connection *source, size_t taken, size_t allowed);
