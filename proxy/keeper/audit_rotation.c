#include "proxy/keeper/audit_rotation.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/log_files.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

bool rotation_take_size(const char *value, void *target, struct error *error)
{
    struct limit size = {.measure = MEASURE_UPLOAD, .most = UNLIMITED};
    if (!slice_is_nocase(slice_of(value), "never") &&
        (!limit_parse(slice_of(value), &size, error) || size.period != PERIOD_LIFE ||
         size.most < ROTATION_SIZE_MIN))
        return fail(error, "\"%s\" is not a size of at least 4KB, such as 100MB, or \"never\"",
                    value);
    ((struct rotation *)target)->size = size.most;
    return true;
}

/* Only hours and days: "6m" may have been meant as months. */
bool rotation_take_retention(const char *value, void *target, struct error *error)
{
    struct rotation *rotation = target;
    struct slice text = slice_of(value);
    if (slice_is_nocase(text, "all") ||
        (slice_to_number(text, UINT32_MAX, &rotation->keep_count) && rotation->keep_count) ||
        ((slice_ends_with_nocase(text, "h") || slice_ends_with_nocase(text, "d")) &&
         duration_parse(text, &rotation->keep_time, error)))
        return true;
    return fail(error,
                "\"%s\" is not a number of files from 1, a time such as 12h or 90d, or \"all\"",
                value);
}

bool rotation_settle(const struct rotation *options, bool is_file, bool is_elsewhere,
                     struct rotation *rotation, struct error *error)
{
    *rotation = *options;
    if (options->size == UNLIMITED)
        rotation->size = 0;
    else if (!options->size && is_file && !is_elsewhere)
        rotation->size = ROTATION_SIZE_USUAL;

    if (rotation->size && !is_file)
        return fail(error, "--audit-rotate: only a log in a regular file can be rotated");
    return rotation->size || !(rotation->keep_count || rotation->keep_time) ||
           fail(error, "--audit-keep: this log is not rotated; give --audit-rotate a size");
}

bool rotation_rename(const char *log, uint64_t last_seq, struct error *error)
{
    CLEANUP(string_free) char *name = log_file_name(log, last_seq);
    struct stat status;
    if (lstat(log, &status) == 0 && S_ISLNK(status.st_mode))
        return fail(error, "cannot rotate %s, which is a link; give --audit the file itself", log);
    if (file_exists(name))
        return fail(error, "cannot rotate %s: %s exists", log, name);
    return rename(log, name) == 0 || fail_errno(error, "cannot rotate %s", log);
}

uint64_t rotation_find_expired(const char *log, const struct rotation *rotation,
                               struct buffer *files)
{
    CLEANUP(log_files_free) struct buffer all = {0};
    struct error error;
    if ((rotation->keep_count || rotation->keep_time) && !log_files_list(log, &all, &error))
        report("warning: %s", error.message);

    uint64_t left = 0, last_seq = 0;
    BUFFER_FOREACH(const struct log_file, file, &all)
        left += file->last_seq != 0;
    BUFFER_FOREACH(struct log_file, file, &all) {
        if (!file->last_seq)
            continue;
        if (rotation->keep_count
                ? left-- <= rotation->keep_count
                : clock_wall() - file->status.st_mtime * SECOND <= rotation->keep_time)
            break;
        last_seq = file->last_seq;
        BUFFER_PUSH(files, *file);
        file->path = NULL;
    }
    return last_seq;
}

void rotation_remove(const struct buffer *files)
{
    BUFFER_FOREACH(const struct log_file, file, files)
        if (unlink(file->path) != 0 && errno != ENOENT)
            report("warning: cannot remove %s: %s", file->path, strerror(errno));
}
