/* Time, always in milliseconds: clocks, and the ways that people and logs write it. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define SECOND ((int64_t)1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NEVER INT64_MAX

int64_t clock_wall(void);   /* since 1970, UTC; it can jump */
int64_t clock_steady(void); /* since some moment; it only advances */

/* Appends "2027-03-31T09:30:00.000Z". */
void clock_format(struct buffer *out, int64_t time);

/* For people: "the end of 2027-03-31" for the midnight after it, else "2027-03-31 09:30 UTC". */
void clock_describe_end(struct buffer *out, int64_t time);

/* Reads an RFC 3339 timestamp (UTC if it has no zone), or a date, which sets `whole_day`. */
MUST_USE bool clock_parse(struct slice text, int64_t *time, bool *whole_day, struct error *error);

/* Reads a positive duration such as "250ms", "1.5s", "5m", "2h" or "7d". A bare number is seconds.
 */
MUST_USE bool duration_parse(struct slice text, int64_t *duration, struct error *error);
