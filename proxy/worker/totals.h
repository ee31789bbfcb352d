/*
 * What one worker has done, in memory that the keeper reads for the metrics. A worker that replaces
 * another carries on from its numbers, so none goes back.
 */
#pragma once

#include "common/reason.h"
#include "policy/image.h"

#include <stdatomic.h>

typedef atomic_uint_fast64_t atomic_total;

/* The upper bounds of a histogram's buckets, in milliseconds. One more takes the rest. */
static const int64_t duration_bounds[] = {5,    10,   25,    50,    100,   250,    500,    1000,
                                          2500, 5000, 10000, 30000, 60000, 300000, 1800000};

struct histogram {
    atomic_total buckets[COUNT_OF(duration_bounds) + 1];
    atomic_total sum;
};

/* It holds nothing but totals, so two can be added as arrays. */
struct totals {
    atomic_total decisions[VERDICT_DENY + 1];
    atomic_total reasons[REASON_COUNT];
    atomic_total bytes_up, bytes_down;
    atomic_total connections, echoes;
    struct histogram requests, tunnels;
};

/* There is one writer, so this needs no locked instruction. */
static inline void total_add(atomic_total *counter, uint64_t amount)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

static inline void histogram_add(struct histogram *histogram, int64_t duration)
{
    size_t bucket = 0;
    while (bucket < COUNT_OF(duration_bounds) && duration > duration_bounds[bucket])
        bucket++;
    total_add(&histogram->buckets[bucket], 1);
    total_add(&histogram->sum, (uint64_t)duration);
}

static inline void totals_add(struct totals *sum, const struct totals *more)
{
    for (size_t i = 0; i < sizeof *sum / sizeof(atomic_total); i++)
        total_add((atomic_total *)sum + i, ((const atomic_total *)more)[i]);
}
