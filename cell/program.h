/* Finds and starts the few other programs that a run needs, never through a shell. */
#pragma once

#include "cell/view.h"

#include <sys/types.h>

/* Looks on the PATH and in /usr/sbin, but not where the command can write. NULL if absent. */
char *program_find(const char *name, const struct view *view);

/* `fds[i]`, or /dev/null for -1, becomes its descriptor `i`; it has no others. -1 is failure. */
MUST_USE pid_t program_start(const char *const *arguments, char *const *environment, const int *fds,
                             int count);

/* Whether it ran to its end and succeeded. Appends what it writes to descriptor `which`. */
MUST_USE bool program_run(const char *const *arguments, char *const *environment, int which,
                          struct buffer *output);
