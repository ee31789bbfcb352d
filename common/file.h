/* Whole files, read within a limit and written so that a crash leaves the old or the new one. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <dirent.h>
#include <sys/stat.h>

#define FILE_DRAFT_SUFFIX ".eclusa-new"

DEFINE_CLEANUP(DIR, closedir)

/* False only if nothing is there. A file that cannot be examined exists, and fails when read. */
bool file_exists(const char *path);

static inline bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}

/* Appends the contents to `out`. More than `limit` bytes is an error. */
MUST_USE bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error);
MUST_USE bool file_read_descriptor(int fd, const char *name, size_t limit, struct buffer *out,
                                   struct error *error);

/* Writes all of `bytes` to a blocking descriptor, or sets errno. */
MUST_USE bool file_write_all(int fd, struct slice bytes);

/*
 * Makes `contents` the file, durably and in one step. The caller holds a lock that covers `path`,
 * because the temporary file has a fixed name: a crash leaves at most one, and the next write
 * reuses it.
 */
MUST_USE bool file_replace(const char *path, struct slice contents, mode_t mode,
                           struct error *error);

/* Creates the directory and any missing parents, for their owner alone. */
MUST_USE bool directory_make(const char *path, struct error *error);

/* Waits up to a minute for the exclusive lock on a directory. Closing the descriptor releases it;
 * -1 is failure.
 */
MUST_USE int directory_lock(const char *path, struct error *error);

/* The terminal's device number, by whatever name it was opened; 0 for anything else. */
dev_t terminal_of(int fd);

/* Puts /dev/null in place of stdin and stdout, so that this process keeps no pipe open. */
void descriptors_let_go_of_stdio(void);

/* These return strings that the caller frees. */
char *path_parent(const char *path);
char *path_absolute(const char *path);
char *path_beside(const char *file, const char *path); /* `path`, read from `file`'s directory */
