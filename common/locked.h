/*
 * Memory that is kept out of swap, for secrets. One region is locked when it is first needed, so a
 * block costs no system call, and only the pages that have been used take up memory. What
 * RLIMIT_MEMLOCK has no room for goes in ordinary memory, and that is remembered for `status`.
 */
#pragma once

#include "common/base.h"

/* Any one secret fits. What is larger is a queue or a whole file, on its way through. */
#define LOCKED_BLOCK_MAX (32 * KIB)

/* Of the limit, up to this much is left for keys that are kept elsewhere. */
#define LOCKED_KEYS_MAX (512 * KIB)

/* Rounds `*size` up. NULL, with `*size` as it was, if the caller has to use ordinary memory. */
void *locked_take(size_t *size);

/* Takes back a block that has been wiped. False if it is not from here. */
bool locked_return(void *block, size_t size);

/* Locks an object where it is, for the life of the process. */
void locked_pin(const void *object, size_t size);

/* Whether all that was to be locked in this process has been. */
bool locked_is_whole(void);
