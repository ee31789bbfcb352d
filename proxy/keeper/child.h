/* What the keeper does alike for each process that it starts. */
#pragma once

#include "common/base.h"

#include <sys/types.h>

/* Zeroed memory in which a forked child can leave its answer. NULL is failure, and sets errno. */
MUST_USE void *child_share(size_t size);

/* For a forked child: closes all that it has inherited, and leaves /dev/null as its stdio. */
void child_close_descriptors(void);

/* These do nothing if `pid` is 0. The first reaps it if it can, and `status` may be NULL. */
MUST_USE bool child_has_ended(pid_t pid, int *status);
void child_kill_and_reap(pid_t pid);
