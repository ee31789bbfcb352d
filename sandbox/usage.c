#include "sandbox/usage.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define HEADER SLICE("eclusa-U\0\0\0\1")

#define READING_MAX (INT64_MAX / 8) /* above any limit, and any time */

#define WINDOWS_FOREACH(measure, period)                             \
    for (enum measure measure = 0; measure < METER_COUNT; measure++) \
        for (enum period period = 0; period < PERIOD_COUNT; period++)

/* A file that was made and never written holds no usage. */
static bool read_usage(int fd, const char *path, struct usage *usage, struct error *error)
{
    SCOPED_BUFFER(contents);
    if (!file_read_descriptor(fd, path, 4 * KIB, &contents, error))
        return false;
    struct cursor cursor = {buffer_slice(&contents), false};
    bool ours = slice_skip(&cursor.rest, HEADER);
    WINDOWS_FOREACH(measure, period) {
        usage->readings[measure][period].opened = (int64_t)(cursor_number(&cursor, 8) & INT64_MAX);
        usage->readings[measure][period].used =
            (int64_t)(cursor_number(&cursor, 8) & INT64_MAX / 2);
    }
    return !buffer_length(&contents) || (ours && cursor_finished(&cursor)) ||
           fail(error,
                "%s is damaged, or was written by a newer eclusa; removing it starts the budgets "
                "again",
                path);
}

/* It is smaller than a sector, so it is written whole or not at all. */
static bool write_usage(int fd, const char *path, const struct usage *usage, struct error *error)
{
    SCOPED_BUFFER(contents);
    buffer_add(&contents, HEADER);
    WINDOWS_FOREACH(measure, period) {
        const struct reading *reading = &usage->readings[measure][period];
        wire_put_number(&contents, (uint64_t)reading->opened, 8);
        wire_put_number(&contents, (uint64_t)LARGER(reading->used, 0), 8);
    }
    return pwrite(fd, contents.data, buffer_length(&contents), 0) ==
               (ssize_t)buffer_length(&contents) ||
           fail_errno(error, "cannot write %s", path);
}

static int64_t bounded(int64_t number)
{
    return SMALLER(LARGER(number, -READING_MAX), READING_MAX);
}

struct reading usage_read_window(const struct window *window)
{
    return (struct reading){bounded(window->opened), bounded(window->used)};
}

/* Makes the account `next`, plus whatever the workers have added since it was `seen`. */
static void adjust(struct account *account, const struct usage *seen, const struct usage *next)
{
    WINDOWS_FOREACH(measure, period) {
        struct window *window = &account->windows[measure][period];
        struct reading from = seen->readings[measure][period], to = next->readings[measure][period];
        if (atomic_compare_exchange_strong(&window->opened, &from.opened, to.opened))
            window->used += to.used - from.used;
    }
}

bool usage_load(const char *path, struct account *account, struct usage *saved, struct error *error)
{
    static const struct usage nothing;
    *saved = nothing;
    CLEANUP(descriptor_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || fail_errno(error, "cannot read %s", path);
    if (!read_usage(fd, path, saved, error))
        return false;
    adjust(account, &nothing, saved);
    return true;
}

bool usage_has_changed(const struct account *account, const struct usage *saved)
{
    WINDOWS_FOREACH(measure, period) {
        struct reading ours = usage_read_window(&account->windows[measure][period]);
        if (memcmp(&ours, &saved->readings[measure][period], sizeof ours) != 0)
            return true;
    }
    return false;
}

/* While the stored period lasts it is everyone's, and what we have used since is added to it. */
static struct reading merge(enum period period, struct reading ours, struct reading saved,
                            struct reading stored, int64_t now)
{
    if (stored.opened - now > SECOND && ours.opened) /* the clock has been set back */
        return ours;
    if (period_is_over(period, stored.opened, now))
        return ours;
    if (!period_is_over(period, ours.opened, now))
        stored.used =
            bounded(stored.used + ours.used - (ours.opened == saved.opened ? saved.used : 0));
    return stored;
}

bool usage_save(const char *path, struct account *account, struct usage *saved, int64_t now,
                struct error *error)
{
    struct usage seen, next;
    CLEANUP(descriptor_close) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) != 0)
        return fail_errno(error, "cannot write %s", path);
    if (!read_usage(fd, path, &next, error))
        return false;

    WINDOWS_FOREACH(measure, period) {
        struct reading *ours = &seen.readings[measure][period],
                       *stored = &next.readings[measure][period];
        *ours = usage_read_window(&account->windows[measure][period]);
        *stored = merge(period, *ours, saved->readings[measure][period], *stored, now);
    }
    if (memcmp(&seen, saved, sizeof seen) != 0 && !write_usage(fd, path, &next, error))
        return false;
    adjust(account, &seen, &next);
    *saved = next;
    return true;
}
