/* The policies that a home's instances have loaded, each in a file that is named by its digest. */
#pragma once

#include "proxy/keeper/home.h"

/* `kept` is as policy/kept.h describes. A sound copy that is there already stays. */
MUST_USE bool archive_add(const struct home *home, struct slice kept, struct error *error);

/* Appends the digests that start with `prefix`, each with a NUL. */
MUST_USE bool archive_list(const struct home *home, const char *prefix, struct buffer *digests,
                           struct error *error);

/* The caller frees it. */
char *archive_path(const struct home *home, struct slice digest);

/* Appends the kept text, after checking that it is the policy with that digest. */
MUST_USE bool archive_read(const struct home *home, struct slice digest, struct buffer *kept,
                           struct error *error);
