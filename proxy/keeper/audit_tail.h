/*
 * Where a writer carries on from. The end of the log says so, if it has a chained record. If it has
 * none, the log's bookmark does: a small file in the home, which every write brings up to date. So
 * the chain runs on into a new file whoever renamed the old one, and does not begin afresh because
 * a log was emptied or stripped of its links.
 */
#pragma once

#include "proxy/keeper/audit_chain.h"
#include "proxy/keeper/home.h"

#include <sys/types.h>

/* How far from the end the last chained record is looked for. */
#define AUDIT_TAIL_MAX (4 * MIB)

struct audit_tail {
    bool is_torn;             /* it ends in mid-line */
    struct chain_marks marks; /* for the next record, once that line has been ended */
};

/*
 * Moves `head` on, and never back: a cut that a writer knows of must show. Failure sets errno.
 */
MUST_USE bool audit_tail_read(int fd, off_t size, int bookmark_fd, struct chain_head *head,
                              struct audit_tail *tail);

/* Returns a descriptor, or -1. */
MUST_USE int bookmark_open(const struct home *home, const char *log, struct error *error);
void bookmark_write(int fd, const struct chain_head *head);
