/*
 * The files that an audit log has been rotated into. They lie beside it, under its name and a
 * number: ours as "audit.jsonl.000000052113", after their last `seq`, and another tool's as
 * "audit.jsonl.1" or "audit.jsonl-20270331".
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <sys/stat.h>

#define LOG_LINE_START "{\"seq\":"
#define LOG_LINK_START ",\"chain\":\""

struct log_file {
    char *path;
    uint64_t rank;
    uint64_t last_seq; /* as its name says; 0 if the name is not one of ours */
    struct stat status;
};

/* Fills `files` with struct log_file, the oldest first. The log itself is not among them. */
MUST_USE bool log_files_list(const char *log, struct buffer *files, struct error *error);

/*
 * The same for files that are named. They keep their order, unless all belong to one log: a shell
 * gives "audit.jsonl*" with the newest first.
 */
void log_files_name(const char *const *paths, size_t count, struct buffer *files);
void log_files_free(struct buffer *files);

/* Our name for a rotated file, which the caller frees. */
char *log_file_name(const char *log, uint64_t last_seq);

/*
 * A later file has a greater one. It goes by the first `seq`, but files from before the chain come
 * first, since a new file could then start again from 1. It is 0 if no record starts the file.
 */
uint64_t log_file_rank(int fd);

/* Takes `{"seq":N,` off the front of a line. */
MUST_USE bool log_take_seq(struct slice *line, uint64_t *seq);

/* Whether the file that is open has been renamed or removed. */
bool log_was_replaced(const char *log, int fd);
