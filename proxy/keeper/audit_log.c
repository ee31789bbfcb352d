#include "proxy/keeper/audit_log.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/json_line.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINE_START SLICE("{\"seq\":")
#define FINISH_TIME (3 * SECOND)

/* The usual record, and the longest: a whole target of bytes that need escaping. */
#define SHORT_TAIL (4 * KIB)
#define LONG_TAIL (256 * KIB)

static bool reopen(struct audit_log *log, struct error *error)
{
    struct stat status;
    descriptor_close(&log->fd);
    log->end = -1;
    if (strcmp(log->path, AUDIT_TO_STDOUT) == 0)
        log->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (stat(log->path, &status) == 0 && !S_ISREG(status.st_mode))
        log->fd = open(log->path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    else
        log->regular = true;
    if (log->regular)
        log->fd = open(log->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    return log->fd >= 0 || fail_errno(error, "cannot open the audit log %s", log->path);
}

bool audit_log_open(struct audit_log *log, const char *path, struct error *error)
{
    *log = (struct audit_log){.path = slice_to_string(slice_of(path)), .fd = -1};
    return reopen(log, error);
}

void audit_log_close(struct audit_log *log)
{
    if (log->path)
        descriptor_close(&log->fd);
    string_free(&log->path);
    buffer_free(&log->pending);
    buffer_free(&log->partial);
}

bool audit_log_add(struct audit_log *log, struct slice records)
{
    bool control = false;
    for (size_t i = 0; i < records.length; i++)
        control |= (uint8_t)records.data[i] < ' ' && records.data[i] != '\n';

    struct slice rest = records, line;
    if (control || !slice_chop(&rest, SLICE("\n")))
        return false;
    while (slice_next(&rest, '\n', &line))
        if (!slice_starts_with(line, SLICE("{\"time\":")) || !slice_ends_with(line, SLICE("}")))
            return false;
    buffer_add(&log->pending, records);
    return true;
}

void audit_log_add_admin(struct audit_log *log, struct admin_record record)
{
    struct buffer *out = &log->pending;
    const struct passwd *user = getpwuid(record.actor);
    CLEANUP(string_free) char *number = string_format("uid %u", record.actor);
    uint64_t id;
    random_fill(&id, sizeof id);

    json_line_begin(out, clock_wall(), id, "admin");
    json_line_string(out, "actor", user ? user->pw_name : number);
    json_line_string(out, "action", record.action);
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

/* Appends the pending records as lines that start with their `seq`, and returns the last. */
static uint64_t number_pending(const struct audit_log *log, struct buffer *lines)
{
    uint64_t seq = log->seq;
    struct slice rest = buffer_slice(&log->pending), record;
    buffer_reserve(lines, rest.length + rest.length / 8);
    while (slice_cut(rest, '\n', &record, &rest)) {
        buffer_add(lines, LINE_START);
        buffer_add_number(lines, ++seq);
        buffer_add_char(lines, ',');
        buffer_add(lines, slice_after(record, 1));
        buffer_add_char(lines, '\n');
    }
    return seq;
}

/* Looks for the last `seq` in the final `size` bytes. Sets `torn` if they end in mid-line. */
static bool read_tail(struct audit_log *log, off_t end, size_t size, bool *torn)
{
    SCOPED_BUFFER(tail);
    size = (size_t)SMALLER((off_t)size, end);
    ssize_t count = pread(log->fd, buffer_reserve(&tail, size), size, end - (off_t)size);
    buffer_commit(&tail, count > 0 ? (size_t)count : 0);

    struct slice rest = buffer_slice(&tail), line, number;
    *torn = rest.length && !slice_ends_with(rest, SLICE("\n"));
    while (slice_next_back(&rest, '\n', &line)) {
        uint64_t seq;
        if (slice_skip(&line, LINE_START) && slice_cut(line, ',', &number, &line) &&
            slice_to_number(number, INT64_MAX, &seq)) {
            log->seq = LARGER(log->seq, seq);
            return true;
        }
    }
    return false;
}

static enum audit_result failed(const struct audit_log *log, struct error *error)
{
    error_set_errno(error, "cannot write the audit log %s", log->path);
    return AUDIT_FAILED;
}

static enum audit_result append_locked(struct audit_log *log, struct error *error)
{
    struct stat status;
    if (fstat(log->fd, &status) != 0)
        return failed(log, error);

    SCOPED_BUFFER(lines);
    bool torn = false;
    if (status.st_size != log->end && !read_tail(log, status.st_size, SHORT_TAIL, &torn))
        read_tail(log, status.st_size, LONG_TAIL, &torn);
    if (torn)
        buffer_add_char(&lines, '\n');

    uint64_t last = number_pending(log, &lines);
    if (!file_write_all(log->fd, buffer_slice(&lines))) {
        failed(log, error);
        if (ftruncate(log->fd, status.st_size) != 0)
            log->end = -1; /* what got through is met as a torn line */
        return AUDIT_FAILED;
    }
    log->seq = last;
    log->end = status.st_size + (off_t)buffer_length(&lines);
    buffer_free(&log->pending);
    return AUDIT_WRITTEN;
}

/* After the file has been renamed or removed, records go to a new one under its name. */
static bool was_replaced(const struct audit_log *log)
{
    struct stat named, held;
    return stat(log->path, &named) != 0 || fstat(log->fd, &held) != 0 ||
           named.st_ino != held.st_ino || named.st_dev != held.st_dev;
}

static enum audit_result flush_to_file(struct audit_log *log, struct error *error)
{
    if (was_replaced(log) && !reopen(log, error))
        return AUDIT_FAILED;
    if (flock(log->fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? AUDIT_BUSY : failed(log, error);
    enum audit_result result = append_locked(log, error);
    flock(log->fd, LOCK_UN);
    return result;
}

/* Stdout is shared, so it cannot be made non-blocking. Once writable, it takes PIPE_BUF bytes. */
static enum audit_result flush_to_stream(struct audit_log *log, struct error *error)
{
    log->seq = number_pending(log, &log->partial);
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
