/*
 * Stand-in addresses. The stub DNS server answers each name with one, and a connection to it is
 * taken as a connection to that name. They are never dialled.
 *
 * Each sandbox has a book of its latest names, in memory that the workers share, so a flood of
 * names pushes out nobody else's. An address follows from its name, and stays the same across
 * restarts.
 */
#pragma once

#include "common/host.h"

#include <stdatomic.h>

#define STAND_INS_MAX 1024

/* All zeroes is an empty one. */
struct stand_ins {
    atomic_uint written;
    _Atomic uint16_t numbers[STAND_INS_MAX]; /* the last half of an address, or 0 */
    char names[STAND_INS_MAX][HOST_LENGTH_MAX + 1];
};

#define STAND_IN_RANGE ((struct range){{{[10] = 0xff, 0xff, 198, 18}}, 96 + 16})

/* An address in 198.18.0.0/16, which is set aside for benchmarks and is never routed. */
struct address stand_in_for(struct stand_ins *book, const struct host *name);

/* False if the address is not a stand-in, or its name has been pushed out. */
MUST_USE bool stand_in_name(const struct stand_ins *book, struct address address,
                            struct host *name);
