/*
 * An origin's stream, with the secrets that were sent on it overwritten in all that comes back. A
 * compressed body is passed on decoded. The end of what has come may be the start of a secret, so
 * it is held back until more comes, but not for long.
 */
#pragma once

#include "proxy/http/stream.h"

/* Of silence from the origin; and in all, for one that trickles with no line ending. */
#define MASKING_SILENCE_MAX 25
#define MASKING_HOLD_MAX 250

struct masking;

/* NULL if there is nothing to look for. `secrets` is as for `mask_new`. */
struct masking *masking_new(struct stream *origin, struct slice secrets, struct task *task);
void masking_free(struct masking *masking);

struct stream *masking_stream(struct masking *masking);
unsigned masking_count(const struct masking *masking); /* 0 for NULL */

/* Takes out of a request the offers of any compression that could not be undone. */
void masking_limit_codings(struct head *request);
