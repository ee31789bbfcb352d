/* How root becomes another user, for good. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

/* Takes its ids and its groups, and keeps no privilege or way to regain one. */
MUST_USE bool user_become(const char *name, uid_t uid, gid_t gid, struct error *error);

/*
 * The two halves of --user. The first only finds the user, and makes the variables that lead to a
 * home theirs. The second becomes that user, unless this process is already.
 */
MUST_USE bool user_choose(const char *name, struct error *error);
MUST_USE bool user_become_chosen(struct error *error);
