/* Lists the files that alerts depend on, and publishes the list for runs to guard them. */
#include "proxy/keeper/alert_settings.h"

#include "common/file.h"
#include "secrets/guards.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define LIST_SUFFIX ".guards"

/* The lock on it shows that its instance is alive. */
static char *published;
static int published_fd = -1;

void alert_guards_list(const struct alert_settings *settings, struct buffer *entries)
{
    SCOPED_BUFFER(paths);
    source_list_files(
        &(struct source){.kind = SOURCE_COMMAND, .where = buffer_slice(&settings->command)},
        &paths);
    for (struct slice rest = buffer_slice(&paths), path; slice_cut(rest, '\0', &path, &rest);)
        buffer_printf(entries, "%c%s%c", GUARD_LOCK, path.data, '\0');
    if (settings->webhook_file)
        buffer_printf(entries, "%c%s%c", GUARD_HIDE, settings->webhook_file, '\0');
}

bool alert_guards_publish(const struct alert_settings *settings, const struct home *home,
                          struct error *error)
{
    SCOPED_BUFFER(entries);
    alert_guards_list(settings, &entries);
    if (!buffer_length(&entries))
        return true;

    /* It gets its real name once it is locked, or a run could take it for abandoned. */
    uint32_t mark;
    random_fill(&mark, sizeof mark);
    CLEANUP(string_free)
    char *draft = string_format("%s/" INSTANCES_DIRECTORY "/alerts-%08x", home->directory, mark);
    published = string_format("%s" LIST_SUFFIX, draft);
    published_fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (published_fd >= 0 && flock(published_fd, LOCK_EX | LOCK_NB) == 0 &&
        file_write_all(published_fd, buffer_slice(&entries)) && rename(draft, published) == 0)
        return true;
    error_set_errno(error, "cannot write %s", published);
    unlink(draft);
    return false;
}

void alert_guards_withdraw(void)
{
    if (published)
        unlink(published);
    string_free(&published);
    descriptor_close(&published_fd);
}

static bool read_list(int directory, const char *name, struct buffer *entries, struct error *error)
{
    CLEANUP(descriptor_close) int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || fail_errno(error, "cannot read %s", name);
    if (flock(fd, LOCK_SH | LOCK_NB) != 0)
        return file_read_descriptor(fd, name, MIB, entries, error);
    unlinkat(directory, name, 0);
    return true;
}

bool alert_guards_read(const struct home *home, struct buffer *entries, struct error *error)
{
    CLEANUP(string_free) char *path = home_file(home, INSTANCES_DIRECTORY);
    DIR *directory = opendir(path);
    if (!directory)
        return errno == ENOENT || fail_errno(error, "cannot look for instances in %s", path);
    bool whole = true;
    for (struct dirent *entry; whole && (entry = readdir(directory));)
        whole = !slice_ends_with(slice_of(entry->d_name), SLICE(LIST_SUFFIX)) ||
                read_list(dirfd(directory), entry->d_name, entries, error);
    closedir(directory);
    return whole || fail_within(error, "%s", path);
}
