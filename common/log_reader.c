#include "common/log_reader.h"

#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)
#define STDIN_NAME "-"

struct log_reader log_reader_open(const char *const *paths, size_t count, bool follows)
{
    struct log_reader reader = {.fd = -1, .live_fd = -1};
    struct stat status;
    if (count == 1 && strcmp(paths[0], STDIN_NAME) != 0 &&
        (stat(paths[0], &status) != 0 || S_ISREG(status.st_mode))) {
        reader.log = paths[0];
        reader.follows = follows;
    } else {
        log_files_name(paths, count, &reader.queue);
    }
    return reader;
}

void log_reader_close(struct log_reader *reader)
{
    descriptor_close(&reader->fd);
    descriptor_close(&reader->live_fd);
    log_files_free(&reader->queue);
    buffer_free(&reader->input);
    string_free(&reader->name);
}

/* The log is opened before the others are listed, so that a rotation between hides no file. */
static bool fill_queue(struct log_reader *reader, struct error *error)
{
    log_files_free(&reader->queue);
    reader->next = 0;
    reader->live_fd = open(reader->log, O_RDONLY | O_CLOEXEC);
    if (reader->live_fd < 0 && errno != ENOENT)
        return fail_errno(error, "cannot open %s", reader->log);
    if (!log_files_list(reader->log, &reader->queue, error))
        return false;
    if (reader->live_fd < 0 && !reader->follows && !reader->name && !reader->queue.data)
        return fail(error, "cannot open %s: %s", reader->log, strerror(ENOENT));

    BUFFER_FOREACH(const struct log_file, file, &reader->queue)
        reader->next += reader->name && file->rank <= reader->newest;
    reader->is_listed = true;
    return true;
}

static void begin_file(struct log_reader *reader, int fd, const char *name)
{
    string_free(&reader->name);
    reader->name = slice_to_string(slice_of(name));
    reader->fd = fd;
    reader->lines = 0;
    reader->is_live = reader->is_draining = reader->is_over = false;
}

/* Leaves `fd` closed if the queue has no more. */
static bool open_next(struct log_reader *reader, struct error *error)
{
    struct stat live = {0};
    if (reader->live_fd >= 0)
        fstat(reader->live_fd, &live);
    while (reader->next < BUFFER_COUNT(&reader->queue, struct log_file)) {
        const struct log_file *file =
            BUFFER_ITEMS(&reader->queue, struct log_file) + reader->next++;
        if (reader->log && is_same_file(&file->status, &live))
            break;
        bool piped = strcmp(file->path, STDIN_NAME) == 0;
        int fd = piped ? dup(STDIN_FILENO) : open(file->path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0) {
            begin_file(reader, fd, piped ? "the standard input" : file->path);
            reader->newest = LARGER(reader->newest, file->rank);
            return true;
        }
        if (!reader->log || errno != ENOENT)
            return fail_errno(error, "cannot open %s", file->path);
        reader->overtaken = true;
    }
    log_files_free(&reader->queue);
    if (reader->live_fd >= 0) {
        begin_file(reader, descriptor_take(&reader->live_fd), reader->log);
        reader->is_live = true;
    }
    return true;
}

/* At the end of a file, what is left counts as a line. */
static bool take_line(struct log_reader *reader, struct log_line *line)
{
    struct slice input = buffer_slice(&reader->input);
    size_t length = slice_find(input, '\n');
    bool ended = length < input.length;
    if (!ended && !(reader->is_over && length)) {
        if (length > LOG_LINE_MAX) {
            reader->dropped += length - LOG_LINE_MAX;
            buffer_truncate(&reader->input, LOG_LINE_MAX);
        }
        return false;
    }
    *line = (struct log_line){
        .text = slice_first(input, SMALLER(length, LOG_LINE_MAX)),
        .number = ++reader->lines,
        .size = reader->dropped + length + ended,
        .ended = ended,
        .overlong = reader->dropped || length > LOG_LINE_MAX,
    };
    reader->dropped = 0;
    buffer_consume(&reader->input, length + ended);
    return true;
}

/* A read has found nothing. Returns whether there is nothing to do but wait. */
static bool meet_end(struct log_reader *reader)
{
    struct stat status;
    if (reader->is_live && !reader->is_draining && log_was_replaced(reader->log, reader->fd)) {
        reader->is_draining = true; /* it may have grown just before it was renamed */
    } else if (reader->is_draining) {
        reader->newest = LARGER(reader->newest, log_file_rank(reader->fd));
        reader->is_listed = false;
        reader->is_over = true;
    } else if (!reader->is_live || !reader->follows) {
        reader->is_over = true;
    } else if (fstat(reader->fd, &status) == 0 && status.st_size < lseek(reader->fd, 0, SEEK_CUR)) {
        lseek(reader->fd, 0, SEEK_SET);
        buffer_truncate(&reader->input, 0);
        reader->dropped = reader->lines = 0;
    } else {
        return true;
    }
    return false;
}

enum log_step log_reader_next(struct log_reader *reader, struct log_line *line, struct error *error)
{
    if (reader->log && !reader->is_listed && reader->fd < 0 && !fill_queue(reader, error))
        return LOG_FAILED;
    if (reader->fd < 0 && !open_next(reader, error))
        return LOG_FAILED;
    if (reader->fd < 0) {
        reader->is_listed = !reader->follows;
        return reader->follows ? LOG_IDLE : LOG_END;
    }

    while (!take_line(reader, line)) {
        if (reader->is_over) {
            descriptor_close(&reader->fd);
            return LOG_FILE_END;
        }
        ssize_t count = read(reader->fd, buffer_reserve(&reader->input, READ_SIZE), READ_SIZE);
        if (count < 0 && errno != EINTR) {
            error_set_errno(error, "cannot read %s", reader->name);
            return LOG_FAILED;
        }
        buffer_commit(&reader->input, (size_t)LARGER(count, 0));
        if (!count && meet_end(reader))
            return LOG_IDLE;
    }
    return LOG_LINE;
}
