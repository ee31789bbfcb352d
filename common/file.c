#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* In milliseconds. */
#define LOCK_POLL 5
#define LOCK_WAIT_QUIETLY 2000
#define LOCK_WAIT_MAX 60000

bool file_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 || errno != ENOENT;
}

bool file_read_descriptor(int fd, const char *name, size_t limit, struct buffer *out,
                          struct error *error)
{
    const size_t step = 16 * KIB;
    for (size_t total = 0; total <= limit;) {
        ssize_t count = read(fd, buffer_reserve(out, step), step);
        if (count == 0)
            return true;
        if (count < 0 && errno != EINTR)
            return fail_errno(error, "cannot read %s", name);
        if (count > 0) {
            buffer_commit(out, (size_t)count);
            total += (size_t)count;
        }
    }
    if (limit >= MIB)
        return fail(error, "%s is too large: the limit is %zu MiB", name, limit / MIB);
    return fail(error, "%s is too large: the limit is %zu bytes", name, limit);
}

bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error)
{
    CLEANUP(descriptor_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot read %s", path);
    return file_read_descriptor(fd, path, limit, out, error);
}

bool file_write_all(int fd, struct slice bytes)
{
    while (bytes.length) {
        ssize_t count = write(fd, bytes.data, bytes.length);
        if (count < 0 && errno != EINTR)
            return false;
        bytes = slice_after(bytes, count < 0 ? 0 : (size_t)count);
    }
    return true;
}

/* Makes a change to the name `path` survive a power cut. */
static bool sync_parent(const char *path, struct error *error)
{
    CLEANUP(string_free) char *parent = path_parent(path);
    CLEANUP(descriptor_close) int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || (fsync(fd) != 0 && errno != EINVAL))
        return fail_errno(error, "cannot sync %s", parent);
    return true;
}

bool file_replace(const char *path, struct slice contents, mode_t mode, struct error *error)
{
    CLEANUP(string_free) char *temporary = string_format("%s" FILE_DRAFT_SUFFIX, path);
    unlink(temporary);
    CLEANUP(descriptor_close)
    int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 || fchmod(fd, mode) != 0 || !file_write_all(fd, contents) || fsync(fd) != 0 ||
        rename(temporary, path) != 0) {
        error_set_errno(error, "cannot write %s", path);
        unlink(temporary);
        return false;
    }
    return sync_parent(path, error);
}

bool directory_make(const char *path, struct error *error)
{
    if (file_exists(path))
        return true;
    CLEANUP(string_free) char *parent = path_parent(path);
    if (strcmp(parent, path) != 0 && !directory_make(parent, error))
        return false;
    if (mkdir(path, 0700) != 0 && errno != EEXIST)
        return fail_errno(error, "cannot create %s", path);
    return sync_parent(path, error);
}

int directory_lock(const char *path, struct error *error)
{
    CLEANUP(descriptor_close) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int waited = 0; fd >= 0; waited += LOCK_POLL) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return descriptor_take(&fd);
        if (errno != EWOULDBLOCK)
            break;
        if (waited == LOCK_WAIT_QUIETLY)
            report("waiting for another process to unlock %s", path);
        if (waited == LOCK_WAIT_MAX) {
            error_set(error, "another process keeps %s locked; `lslocks` shows which", path);
            return -1;
        }
        poll(NULL, 0, LOCK_POLL);
    }
    error_set_errno(error, "cannot lock %s", path);
    return -1;
}

dev_t terminal_of(int fd)
{
    unsigned device;
    return isatty(fd) && ioctl(fd, TIOCGDEV, &device) == 0 ? device : 0;
}

void descriptors_let_go_of_stdio(void)
{
    CLEANUP(descriptor_close) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
}

char *path_parent(const char *path)
{
    struct slice parent = slice_of(path), name = {0};
    while (!name.length && slice_next_back(&parent, '/', &name))
        continue;
    if (!parent.length)
        parent = path[0] == '/' ? SLICE("/") : SLICE(".");
    return slice_to_string(parent);
}

char *path_absolute(const char *path)
{
    CLEANUP(string_free) char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
    return here ? string_format("%s/%s", here, path) : string_format("%s", path);
}

char *path_beside(const char *file, const char *path)
{
    const char *slash = path[0] == '/' ? NULL : strrchr(file, '/');
    return string_format("%.*s%s", slash ? (int)(slash + 1 - file) : 0, file, path);
}
