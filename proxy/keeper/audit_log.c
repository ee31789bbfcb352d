#include "proxy/keeper/audit_log.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/json_line.h"
#include "common/log_files.h"
#include "proxy/keeper/record_check.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FINISH_TIME (3 * SECOND)

/* A write that fails has chained its records for nothing, so a backlog goes in pieces. */
#define PIECE_SIZE MIB

static bool reopen(struct audit_log *log, struct error *error)
{
    struct stat status;
    descriptor_close(&log->fd);
    log->end = -1;
    if (strcmp(log->path, AUDIT_TO_STDOUT) == 0)
        log->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (stat(log->path, &status) != 0 || S_ISREG(status.st_mode))
        log->regular = true;
    else if (log->regular)
        return fail(error, "the audit log %s is no longer a regular file", log->path);
    else
        log->fd = open(log->path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (log->regular)
        log->fd = open(log->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    return log->fd >= 0 || fail_errno(error, "cannot open the audit log %s", log->path);
}

bool audit_log_open(struct audit_log *log, const char *path, const struct home *home,
                    struct error *error)
{
    *log = (struct audit_log){.path = slice_to_string(slice_of(path)), .fd = -1, .bookmark_fd = -1};
    if ((home->keyring.is_open && !chain_open(&log->chain, &home->keyring, error)) ||
        !reopen(log, error))
        return false;
    if (log->regular)
        log->bookmark_fd = bookmark_open(home, path, error);
    return !log->regular || log->bookmark_fd >= 0;
}

void audit_log_close(struct audit_log *log)
{
    if (log->path) {
        descriptor_close(&log->fd);
        descriptor_close(&log->bookmark_fd);
    }
    chain_close(&log->chain);
    string_free(&log->path);
    buffer_free(&log->pending);
    buffer_free(&log->partial);
}

bool audit_log_add(struct audit_log *log, struct slice records)
{
    struct slice rest = records;
    do {
        if (!record_check(&rest))
            return false;
    } while (rest.length);
    buffer_add(&log->pending, records);
    return true;
}

const char *audit_actor_name(uid_t actor)
{
    static char *name;
    static uid_t named;
    if (!name || named != actor) {
        const struct passwd *user = getpwuid(actor);
        free(name);
        name = user ? string_format("%s", user->pw_name) : string_format("uid %u", actor);
        named = actor;
    }
    return name;
}

void audit_log_add_admin(struct audit_log *log, struct admin_record record)
{
    struct buffer *out = &log->pending;
    uint64_t id;
    random_fill(&id, sizeof id);

    json_line_begin(out, clock_wall(), id, "admin");
    json_line_string(out, "actor", audit_actor_name(record.actor));
    json_line_string(out, "action", record.action);
    if (record.dropped_through)
        json_line_number(out, "dropped_through", record.dropped_through);
    if (record.count)
        json_line_number(out, "count", record.count);
    json_line_string(out, "sandbox", record.sandbox);
    if (record.secret) {
        json_line_text(out, "secret", record.secret->name);
        json_line_number(out, "secret_version", record.secret->version);
    }
    json_line_string(out, "policy", record.policy);
    json_line_string(out, "ca", record.ca);
    json_line_string(out, "approval", record.approval);
    json_line_string(out, "until", record.until);
    json_line_string(out, "cause", record.cause);
    json_line_string(out, "error", record.failure);
    json_line_end(out);
}

/* Appends the records as lines, and returns the head that they lead to. */
static struct chain_head link_records(struct audit_log *log, struct slice rest,
                                      struct chain_marks marks, struct buffer *lines)
{
    struct chain_head head = log->head;
    struct slice record;
    buffer_reserve(lines, rest.length + rest.length / 4);
    for (const struct chain_marks *first = &marks; slice_cut(rest, '\n', &record, &rest);)
        chain_append(&log->chain, &head, TAKE(first), record, lines);
    return head;
}

static enum audit_result failed(const struct audit_log *log, struct error *error)
{
    error_set_errno(error, "cannot write the audit log %s", log->path);
    return AUDIT_FAILED;
}

static enum audit_result append_locked(struct audit_log *log, struct error *error)
{
    struct stat status;
    struct audit_tail tail = {0};
    if (fstat(log->fd, &status) != 0 ||
        (status.st_size != log->end &&
         !audit_tail_read(log->fd, status.st_size, log->bookmark_fd, &log->head, &tail)))
        return failed(log, error);

    SCOPED_BUFFER(lines);
    if (tail.is_torn)
        buffer_add_char(&lines, '\n');
    struct slice piece = buffer_slice(&log->pending);
    piece = slice_first(piece, PIECE_SIZE + slice_find(slice_after(piece, PIECE_SIZE), '\n') + 1);
    struct chain_head head = link_records(log, piece, tail.marks, &lines);
    if (!file_write_all(log->fd, buffer_slice(&lines))) {
        failed(log, error);
        if (ftruncate(log->fd, status.st_size) != 0)
            log->end = -1; /* what got through is met as a torn line */
        return AUDIT_FAILED;
    }
    log->head = head;
    log->end = status.st_size + (off_t)buffer_length(&lines);
    bookmark_write(log->bookmark_fd, &head);
    buffer_consume(&log->pending, piece.length);
    if (buffer_length(&log->pending) == 0)
        buffer_free(&log->pending);
    return AUDIT_WRITTEN;
}

static enum audit_result lock_failed(const struct audit_log *log, struct error *error)
{
    return errno == EWOULDBLOCK ? AUDIT_BUSY : failed(log, error);
}

/* After the file has been renamed or removed, records go to a new one under its name. */
static enum audit_result append(struct audit_log *log, struct error *error)
{
    if (log_was_replaced(log->path, log->fd) && !reopen(log, error))
        return AUDIT_FAILED;
    if (flock(log->fd, LOCK_EX | LOCK_NB) != 0)
        return lock_failed(log, error);
    enum audit_result result = AUDIT_WRITTEN;
    while (result == AUDIT_WRITTEN && buffer_length(&log->pending))
        result = append_locked(log, error);
    flock(log->fd, LOCK_UN);
    return result;
}

/* A file is removed only once the log says so. A log that cannot be rotated just grows. */
static enum audit_result rotate(struct audit_log *log, struct error *error)
{
    CLEANUP(log_files_free) struct buffer expired = {0};
    struct admin_record record = {.action = ROTATION_ACTION, .actor = getuid()};
    struct error trouble;
    bool renamed = rotation_rename(log->path, log->head.seq, &trouble);
    if (!renamed && !log->rotation_fails)
        report("warning: %s", trouble.message);
    log->rotation_fails = !renamed;
    if (!renamed)
        return AUDIT_WRITTEN;

    record.dropped_through = rotation_find_expired(log->path, &log->rotation, &expired);
    audit_log_add_admin(log, record);
    enum audit_result result = append(log, error);
    if (result == AUDIT_WRITTEN)
        rotation_remove(&expired);
    return result;
}

/* The bookmark's lock holds across a rename, which the file's own cannot. */
static enum audit_result flush_to_file(struct audit_log *log, struct error *error)
{
    if (flock(log->bookmark_fd, LOCK_EX | LOCK_NB) != 0)
        return lock_failed(log, error);
    enum audit_result result = append(log, error);
    if (result == AUDIT_WRITTEN && log->rotation.size && log->end >= log->rotation.size)
        result = rotate(log, error);
    flock(log->bookmark_fd, LOCK_UN);
    return result;
}

/* Stdout is shared, so it cannot be made non-blocking. Once writable, it takes PIPE_BUF bytes. */
static enum audit_result flush_to_stream(struct audit_log *log, struct error *error)
{
    struct chain_marks marks = {.start = log->head.linked ? START_NONE : START_STREAM};
    log->head = link_records(log, buffer_slice(&log->pending), marks, &log->partial);
    buffer_free(&log->pending);
    while (buffer_length(&log->partial)) {
        struct slice piece = slice_first(buffer_slice(&log->partial), PIPE_BUF);
        const char *last_line_end = memrchr(piece.data, '\n', piece.length);
        if (last_line_end) /* so that others who write here cannot split a line */
            piece.length = (size_t)(last_line_end + 1 - piece.data);

        if (poll(&(struct pollfd){.fd = log->fd, .events = POLLOUT}, 1, 0) == 0)
            return AUDIT_BUSY;
        ssize_t count = write(log->fd, piece.data, piece.length);
        if (count < 0)
            return errno == EAGAIN || errno == EINTR ? AUDIT_BUSY : failed(log, error);
        buffer_consume(&log->partial, (size_t)count);
    }
    buffer_free(&log->partial);
    return AUDIT_WRITTEN;
}

enum audit_result audit_log_flush(struct audit_log *log, struct error *error)
{
    if (!audit_log_backlog(log))
        return AUDIT_WRITTEN;
    return log->regular ? flush_to_file(log, error) : flush_to_stream(log, error);
}

bool audit_log_finish(struct audit_log *log, struct error *error)
{
    enum audit_result result;
    int64_t deadline = clock_steady() + FINISH_TIME;
    while ((result = audit_log_flush(log, error)) == AUDIT_BUSY) {
        if (clock_steady() >= deadline)
            return fail(error, "cannot write the audit log %s: it stays busy", log->path);
        poll(NULL, 0, 2);
    }
    if (result == AUDIT_WRITTEN && log->regular && fdatasync(log->fd) != 0)
        result = failed(log, error);
    return result == AUDIT_WRITTEN;
}
