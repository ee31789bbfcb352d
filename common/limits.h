/* What a sandbox, or a group of them, may use. A policy sets it, and an account holds them to it.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define UNLIMITED INT64_MAX

enum measure {
    MEASURE_REQUESTS,
    MEASURE_UPLOAD,
    MEASURE_DOWNLOAD,
    MEASURE_CONNECTIONS, /* at one time; the others add up */
    MEASURE_COUNT
};

enum period {
    PERIOD_LIFE,
    PERIOD_SECOND,
    PERIOD_MINUTE,
    PERIOD_HOUR,
    PERIOD_DAY,
    PERIOD_WEEK,
    PERIOD_MONTH,
    PERIOD_COUNT
};

/* One value of a policy's `limits`, such as "download: 20GB/day". */
struct limit {
    enum measure measure;
    enum period period;
    int64_t most;
};

/* All that hold at once. */
struct limits {
    int64_t most[MEASURE_COUNT][PERIOD_COUNT];
    bool limited[MEASURE_COUNT]; /* in any period */
};

const char *measure_name(enum measure measure);
int64_t period_length(enum period period); /* NEVER for a life */

/* `limit` comes with its measure set. */
MUST_USE bool limit_parse(struct slice text, struct limit *limit, struct error *error);

/* Appends the limit as a policy would have it, key and all. */
void limit_format(struct buffer *out, struct limit limit);

/* Lifts every limit on one measure. */
void limits_lift(struct limits *limits, enum measure measure);

/* Adds a limit, unless a lower one holds for the same period. */
void limits_lower(struct limits *limits, struct limit limit);
