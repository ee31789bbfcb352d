/* Rotating the audit log by size, and choosing which of the rotated files to remove. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define ROTATION_ACTION "log_rotate"
#define ROTATION_SIZE_USUAL ((int64_t)100 * 1000 * 1000)
#define ROTATION_SIZE_MIN 4000

/* Whatever is 0 does not apply. */
struct rotation {
    int64_t size; /* as an option, 0 is the default and UNLIMITED is never */
    uint64_t keep_count;
    int64_t keep_time;
};

/* For the table of options. `target` is a struct rotation. */
bool rotation_take_size(const char *value, void *target, struct error *error);
bool rotation_take_retention(const char *value, void *target, struct error *error);

/* What the options mean for one log. Only the home's own is rotated without being asked. */
MUST_USE bool rotation_settle(const struct rotation *options, bool is_file, bool is_elsewhere,
                              struct rotation *rotation, struct error *error);

MUST_USE bool rotation_rename(const char *log, uint64_t last_seq, struct error *error);

/*
 * Fills `files` with the struct log_file of those that are past keeping, and returns the last `seq`
 * in them, or 0. A file that another tool rotated is never among them.
 */
uint64_t rotation_find_expired(const char *log, const struct rotation *rotation,
                               struct buffer *files);
void rotation_remove(const struct buffer *files);
