/* bubblewrap gives init its own processes, devices and root, and takes every privilege from it. */
#pragma once

#include "cell/view.h"

#include <sys/types.h>

struct bubblewrap {
    pid_t pid;
    int ended;      /* readable once it has */
    int complaints; /* its stderr */
    int init;       /* a pidfd, once init has sent one; otherwise -1 */
};

/* init gets `notes`, and this process's standard three for its command. */
MUST_USE bool bubblewrap_start(struct bubblewrap *bubblewrap, const char *program,
                               const struct view *view, uid_t user, gid_t group, int notes,
                               struct error *error);

/* For when init never came. Always false. */
bool bubblewrap_explain_failure(const struct bubblewrap *bubblewrap, struct error *error);

/* Returns when nothing runs inside any more. */
void bubblewrap_stop(const struct bubblewrap *bubblewrap);
