/*
 * Puts a view in place in the command's mount namespace, and keeps it there.
 *
 * Earlier commands wrote the project and the private home, and others may be writing them now. So
 * no path is resolved twice or through a link: each mount goes from one descriptor to another.
 */
#pragma once

#include "cell/view.h"

/* Two mount namespaces, in both of which this process has every capability. */
struct namespaces {
    int host, cell;
};

/* These leave the process in the cell's. */
MUST_USE bool mounts_apply(const struct view *view, struct namespaces namespaces,
                           struct error *error);

/* Guards again what the host has replaced, since a mount goes with the file that it was on. */
MUST_USE bool mounts_mend(const struct view *view, struct namespaces namespaces,
                          struct error *error);

/* Moves aside each banned file that has appeared, and fails if there was one. */
MUST_USE bool mounts_sweep(const struct view *view, int host_root, struct error *error);

/* Opens the same file through a read-only mount, in the host's namespace. -1 is failure. */
MUST_USE int mounts_reopen_read_only(int fd);
