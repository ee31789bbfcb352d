/*
 * The audit log's file. Any number of processes append to one: each takes the file's lock, carries
 * on from the last line's `seq` and `chain`, and writes a whole batch or nothing. Nothing here
 * waits.
 */
#pragma once

#include "proxy/keeper/audit_rotation.h"
#include "proxy/keeper/audit_tail.h"
#include "secrets/secret.h"

#include <sys/types.h>

#define AUDIT_TO_STDOUT "-"

struct audit_log {
    char *path;
    int fd;
    bool regular;          /* a file, as opposed to a pipe or a device */
    struct buffer pending; /* records that have no `seq` yet */
    struct buffer partial; /* numbered lines that a pipe has not taken */
    off_t end;             /* of the file, as we last left it */
    struct chain chain;    /* may have no key */
    struct chain_head head;
    int bookmark_fd;
    struct rotation rotation; /* none, unless whoever opened the log sets it */
    bool rotation_fails;
};

enum audit_result {
    AUDIT_WRITTEN,
    AUDIT_BUSY, /* someone has the lock, or the pipe is full */
    AUDIT_FAILED,
};

/* Close the log in any case. Unless the home is unlocked, records are marked as keyless. */
MUST_USE bool audit_log_open(struct audit_log *log, const char *path, const struct home *home,
                             struct error *error);
void audit_log_close(struct audit_log *log);

/* Queues a worker's records. False, with nothing queued, unless all pass `record_check`. */
MUST_USE bool audit_log_add(struct audit_log *log, struct slice records);

/* Valid until the next call. The last one is remembered, as a directory service can be slow. */
const char *audit_actor_name(uid_t actor);

#define LOSS_ACTION "records_lost"

/* Whatever is NULL is left out. */
struct admin_record {
    const char *action;
    uint64_t dropped_through; /* the last `seq` that retention removes, or 0 */
    uint64_t count;           /* of records that were lost, or 0 */
    uid_t actor;
    const char *sandbox;
    const struct secret *secret;
    const char *policy;
    const char *ca; /* its fingerprint */
    const char *approval, *until;
    const char *cause; /* of what nobody asked for */
    const char *failure;
};

void audit_log_add_admin(struct audit_log *log, struct admin_record record);

/* What was not written stays queued, for the next try. */
MUST_USE enum audit_result audit_log_flush(struct audit_log *log, struct error *error);

/* For a process that is about to end: keeps trying for a few seconds, and syncs. */
MUST_USE bool audit_log_finish(struct audit_log *log, struct error *error);

static inline size_t audit_log_backlog(const struct audit_log *log)
{
    return buffer_length(&log->pending) + buffer_length(&log->partial);
}
