/*
 * What a sandbox, or a group, has used. An account lies in memory that all workers share, and is
 * changed without locks, so a process that dies or stops holds up no other. All zeroes is a new
 * one.
 *
 * A period begins with the first use after the last one ended. Only what is limited is counted.
 */
#pragma once

#include "common/limits.h"

#include <stdatomic.h>

#define METER_COUNT MEASURE_CONNECTIONS

struct account {
    struct window {
        _Atomic int64_t opened, used;
    } windows[METER_COUNT][PERIOD_COUNT];
    _Atomic int32_t connections[]; /* one for each worker, so that a dead one's can be dropped */
};

/* A whole number of cache lines. */
size_t account_size(size_t workers);

/* The limit that stands in the way. */
struct shortfall {
    struct limit limit;
    int64_t until; /* by the wall clock; NEVER if time does not lift it */
};

/* Takes as much of `amount` as the limits leave, and returns that. If it is less, says why. */
int64_t account_take(struct account *account, const struct limits *limits, enum measure measure,
                     int64_t amount, int64_t now, struct shortfall *shortfall);

/* Whether a budget, other than one of nothing, has been used up. */
bool account_is_spent(struct account *account, const struct limits *limits, enum measure measure,
                      int64_t now, struct shortfall *shortfall);

/* Counts one more connection of the worker's, unless that would be one too many. */
MUST_USE bool account_connect(struct account *account, const struct limits *limits, size_t worker,
                              size_t workers, struct shortfall *shortfall);
void account_disconnect(struct account *account, size_t worker);

static inline bool period_is_over(enum period period, int64_t opened, int64_t now)
{
    return !opened || now - opened >= period_length(period);
}
