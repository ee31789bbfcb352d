/* Finds and starts the few other programs that a run needs, never through a shell. */
#pragma once

#include "cell/view.h"

#include <sys/types.h>

/* Looks on the PATH and in /usr/sbin, but nowhere that the command can write. NULL if it is absent.
 */
char *program_find(const char *name, const struct view *view);

/* `fds[i]` becomes its descriptor `i`, with -1 for /dev/null, and it gets no others. -1 is failure.
 */
MUST_USE pid_t program_start(const char *const *arguments, char *const *environment, const int *fds,
                             int count);

/* Runs it to its end, and says whether it succeeded. Appends what it writes to descriptor `which`.
 */
MUST_USE bool program_run(const char *const *arguments, char *const *environment, int which,
                          struct buffer *output);
