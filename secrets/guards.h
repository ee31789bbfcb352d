/*
 * The files of local sources, listed in the clear, as a run must guard them before it may read a
 * key. Each entry is one of these letters, a path, and a NUL.
 */
#pragma once

#include "secrets/secret.h"

#define GUARD_HIDE 'H' /* it holds a value */
#define GUARD_LOCK 'L' /* it is a command's program, or one of its arguments */

/* The caller holds the home's lock. */
MUST_USE bool source_guards_write(const char *home, const struct secrets *secrets,
                                  struct error *error);
MUST_USE bool source_guards_read(const char *home, struct buffer *entries, struct error *error);
