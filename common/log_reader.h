/*
 * The lines of an audit log, in order and in constant memory, while it is being written and
 * rotated. One name stands for that file and those that it was rotated into; several names stand
 * for just those files. "-" is stdin.
 */
#pragma once

#include "common/log_files.h"

#define LOG_LINE_MAX (256 * KIB) /* more than the longest head can make */

struct log_line {
    struct slice text; /* without its ending; only the start of one that is overlong */
    uint64_t number;   /* in its file */
    uint64_t size;     /* all of it, with its ending */
    bool ended, overlong;
};

enum log_step {
    LOG_LINE,
    LOG_FILE_END,
    LOG_IDLE, /* only when following: there is no more yet */
    LOG_END,
    LOG_FAILED,
};

struct log_reader {
    char *name;     /* of the file that the last step was in */
    bool overtaken; /* a rotated file was removed before it could be read */

    const char *log; /* NULL unless its rotated files are read too */
    bool follows, is_listed;
    struct buffer queue; /* of struct log_file */
    size_t next;
    uint64_t newest; /* the rank of the newest file that has been read */
    int live_fd;     /* the log as it was when the queue was made; it comes last */

    int fd;
    bool is_live, is_draining, is_over;
    struct buffer input;
    uint64_t lines, dropped; /* the second counts bytes of an overlong line */
};

/* The paths must outlive the reader. Only a single one can be followed. */
struct log_reader log_reader_open(const char *const *paths, size_t count, bool follows);
void log_reader_close(struct log_reader *reader);

/* The line is valid until the next call. */
MUST_USE enum log_step log_reader_next(struct log_reader *reader, struct log_line *line,
                                       struct error *error);
