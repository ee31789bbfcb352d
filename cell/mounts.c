#include "cell/mounts.h"

#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EMPTY_FILE CELL_DIRECTORY "/empty"
#define EMPTY_DIRECTORY CELL_DIRECTORY "/nothing"
#define PINS_DIRECTORY CELL_DIRECTORY "/pins"

/* The last name may be a link, which is then what is opened. */
static int open_exactly(int directory, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
}

static mode_t type_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

/* A copy of what is at `fd` and below, to be attached elsewhere. Closes `fd`. */
static int detach(int fd, bool writable)
{
    CLEANUP(descriptor_close) int source = fd;
    CLEANUP(descriptor_close)
    int tree = source < 0
                   ? -1
                   : open_tree(source, "",
                               OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    struct mount_attr attributes = {
        .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (writable ? 0 : MOUNT_ATTR_RDONLY),
        .propagation = MS_PRIVATE,
    };
    bool set = tree >= 0 && mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes,
                                          sizeof attributes) == 0;
    return set ? descriptor_take(&tree) : -1;
}

static bool attach(int tree, int target)
{
    return tree >= 0 && target >= 0 &&
           move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

static bool cover(const char *path, const char *with)
{
    CLEANUP(descriptor_close) int tree = detach(open_exactly(AT_FDCWD, with), false);
    CLEANUP(descriptor_close) int target = open_exactly(AT_FDCWD, path);
    return attach(tree, target);
}

static bool write_new(const char *path, const char *text)
{
    CLEANUP(descriptor_close) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    return fd >= 0 && file_write_all(fd, slice_of(text));
}

static char *text_file_of(const struct sight *sight)
{
    return string_format(CELL_DIRECTORY "/%s", basename(sight->path));
}

/* Whatever else a command has put at that name in its own home makes way. */
static int make_entry(int directory, const char *name, bool is_directory, bool may_make)
{
    CLEANUP(descriptor_close) int fd = open_exactly(directory, name);
    if (!may_make || (fd >= 0 && type_of(fd) == (is_directory ? S_IFDIR : S_IFREG)))
        return descriptor_take(&fd);
    if (fd >= 0)
        unlinkat(directory, name, type_of(fd) == S_IFDIR ? AT_REMOVEDIR : 0);
    if ((is_directory ? mkdirat(directory, name, 0755)
                      : mknodat(directory, name, S_IFREG | 0444, 0)) != 0 &&
        errno != EEXIST)
        return -1;
    return open_exactly(directory, name);
}

/* Opens a path, making what it lacks wherever that is the cell's own and not the host's. */
static int make_way(const struct view *view, const char *path, bool is_directory)
{
    CLEANUP(descriptor_close) int at = open_exactly(AT_FDCWD, "/");
    CLEANUP(string_free) char *parent = string_format("/");
    for (struct slice rest = slice_after(slice_of(path), 1), name;
         at >= 0 && slice_next(&rest, '/', &name) && name.length;) {
        CLEANUP(descriptor_close) int directory = descriptor_take(&at);
        char *next = string_format("%.*s", (int)(name.data + name.length - path), path);
        at = make_entry(directory, basename(next), is_directory || rest.data,
                        !view_shows(view, parent));
        free(parent);
        parent = next;
    }
    return descriptor_take(&at);
}

static bool make_link(const struct view *view, const struct sight *sight)
{
    CLEANUP(string_free) char *parent = path_parent(sight->path);
    CLEANUP(descriptor_close)
    int directory = view_shows(view, parent) ? -1 : make_way(view, parent, true);
    const char *name = basename(sight->path);
    if (directory < 0)
        return view_shows(view, parent);
    unlinkat(directory, name, 0);
    return symlinkat(sight->source, directory, name) == 0 || errno == EEXIST;
}

static int detach_from_host(const struct sight *sight, struct namespaces namespaces)
{
    if (setns(namespaces.host, CLONE_NEWNS) != 0)
        return -1;
    /* A source is in eclusa's home, where no command has had a say. */
    int source = sight->source ? open(sight->source, O_PATH | O_CLOEXEC)
                               : open_exactly(AT_FDCWD, sight->path);
    CLEANUP(descriptor_close)
    int tree = detach(source, sight->kind == SIGHT_HOME || sight->kind == SIGHT_WRITABLE);
    int cause = errno;
    if (setns(namespaces.cell, CLONE_NEWNS) != 0)
        return -1;
    errno = cause;
    return descriptor_take(&tree);
}

static bool put_in_place(const struct view *view, const struct sight *sight,
                         struct namespaces namespaces)
{
    if (sight->kind == SIGHT_HIDDEN) {
        CLEANUP(descriptor_close) int target = open_exactly(AT_FDCWD, sight->path);
        return target >= 0
                   ? cover(sight->path, type_of(target) == S_IFDIR ? EMPTY_DIRECTORY : EMPTY_FILE)
                   : errno == ENOENT;
    }
    if (sight->kind == SIGHT_TEXT) {
        CLEANUP(string_free) char *file = text_file_of(sight);
        return cover(sight->path, file);
    }
    CLEANUP(descriptor_close) int tree = detach_from_host(sight, namespaces);
    CLEANUP(descriptor_close)
    int target = tree < 0 ? -1 : make_way(view, sight->path, type_of(tree) == S_IFDIR);
    return attach(tree, target);
}

static bool apply(const struct view *view, const struct sight *sight, struct namespaces namespaces)
{
    CLEANUP(string_free) char *file = sight->kind == SIGHT_TEXT ? text_file_of(sight) : NULL;
    if (sight->kind < SIGHT_HOME || sight->kind == SIGHT_BANNED || sight->unmounted)
        return true;
    if (sight->kind == SIGHT_LINK)
        return make_link(view, sight);
    return (!file || write_new(file, sight->source)) && put_in_place(view, sight, namespaces);
}

static bool pin(int root, const char *path)
{
    CLEANUP(descriptor_close) int target = open_exactly(root, path + 1);
    if (target < 0)
        return errno == ENOENT;
    const char *nothing = type_of(target) == S_IFDIR ? EMPTY_DIRECTORY : EMPTY_FILE;
    CLEANUP(descriptor_close) int empty = detach(open_exactly(AT_FDCWD, nothing), false);
    return attach(empty, target) || errno == ENOENT;
}

/*
 * The kernel will not move or remove a name that has a mount on it anywhere in the namespace. These
 * are made in a second view of the root, which is then buried. In the first they would stand in the
 * way of renaming files in and out. Children come first, since each covers what is under it.
 */
static bool pin_all(const struct view *view, struct error *error)
{
    if (!view->pins.count)
        return true;
    CLEANUP(descriptor_close) int second_view = detach(open_exactly(AT_FDCWD, "/"), false);
    CLEANUP(descriptor_close) int grave = open_exactly(AT_FDCWD, PINS_DIRECTORY);
    if (!attach(second_view, grave))
        return fail_errno(error, "cannot arrange the sandbox's files");

    SCOPED_BUFFER(paths);
    SIGHTS_FOREACH(pinned, &view->pins)
        BUFFER_PUSH(&paths, pinned->path);
    for (size_t i = BUFFER_COUNT(&paths, char *); i-- > 0;)
        if (!pin(second_view, BUFFER_ITEMS(&paths, char *)[i]))
            return fail_errno(error, "cannot keep %s from being moved",
                              BUFFER_ITEMS(&paths, char *)[i]);
    return true;
}

static bool make_read_only(const char *path)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY};
    return mount_setattr(AT_FDCWD, path, 0, &attributes, sizeof attributes) == 0;
}

static bool is_guard(const struct sight *sight)
{
    return sight->kind >= SIGHT_LOCKED && sight->kind != SIGHT_BANNED;
}

bool mounts_apply(const struct view *view, struct namespaces namespaces, struct error *error)
{
    if (setns(namespaces.cell, CLONE_NEWNS) != 0 || !write_new(EMPTY_FILE, "") ||
        mkdir(EMPTY_DIRECTORY, 0555) != 0 || mkdir(PINS_DIRECTORY, 0555) != 0)
        return fail_errno(error, "cannot arrange the sandbox's files");
    SIGHTS_FOREACH(sight, &view->sights)
        if (!apply(view, sight, namespaces))
            return fail_errno(error, "cannot put %s in place%s", sight->path,
                              errno == ENOSYS ? ", which takes Linux 5.12" : "");
    if (!pin_all(view, error))
        return false;
    return (cover(PINS_DIRECTORY, EMPTY_DIRECTORY) && make_read_only(CELL_DIRECTORY) &&
            make_read_only("/")) ||
           fail_errno(error, "cannot make the system read-only");
}

int mounts_reopen_read_only(int fd)
{
    CLEANUP(string_free) char *link = string_format("/proc/self/fd/%d", fd);
    CLEANUP(string_free) char *path = realpath(link, NULL);
    CLEANUP(descriptor_close) int tree = path ? detach(open_exactly(AT_FDCWD, path), false) : -1;
    CLEANUP(string_free) char *through_tree = string_format("/proc/self/fd/%d", tree);
    struct stat old, new;
    if (tree < 0 || fstat(fd, &old) != 0 || fstat(tree, &new) != 0 || !is_same_file(&old, &new))
        return -1;
    return open(through_tree, O_RDONLY | O_CLOEXEC);
}

static bool has_lost_its_mount(const char *path)
{
    struct statx status;
    return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
           !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static bool has_been_moved(const struct view *view, const struct sight *sight)
{
    CLEANUP(string_free) char *parent = path_parent(sight->path);
    return sight->kind == SIGHT_WRITABLE && !view_shows(view, parent) &&
           (!file_exists(sight->path) || has_lost_its_mount(sight->path));
}

bool mounts_mend(const struct view *view, struct namespaces namespaces, struct error *error)
{
    SIGHTS_FOREACH(sight, &view->sights) {
        if (has_been_moved(view, sight))
            return fail(error, "%s was moved, so its files cannot be guarded", sight->path);
        if (is_guard(sight) && has_lost_its_mount(sight->path) &&
            !put_in_place(view, sight, namespaces) && errno != ENOENT)
            return fail_errno(error, "%s was replaced, and cannot be guarded again", sight->path);
    }
    return true;
}

bool mounts_sweep(const struct view *view, int host_root, struct error *error)
{
    bool clean = true;
    SIGHTS_FOREACH(sight, &view->sights) {
        struct stat status;
        if (sight->kind != SIGHT_BANNED ||
            fstatat(host_root, sight->path + 1, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        uint32_t mark;
        random_fill(&mark, sizeof mark);
        CLEANUP(string_free) char *aside = string_format("%s.refused-%08x", sight->path, mark);
        clean = renameat(host_root, sight->path + 1, host_root, aside + 1) == 0
                    ? fail(error, "%s has appeared, and %s; it is moved to %s", sight->path,
                           sight->why, aside)
                    : fail_errno(error, "%s has appeared, and %s; remove it, as eclusa cannot",
                                 sight->path, sight->why);
    }
    return clean;
}
