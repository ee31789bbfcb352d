/* What git keeps in a project, and would obey on the host after the command has gone. */
#include "cell/git_config.h"
#include "cell/plan.h"
#include "common/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/evp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define INCLUDES_MAX 100
#define GIT_FILE_MAX MIB
#define GIT_INDEX_MAX (256 * MIB)

static const char *const why = "git on the host would run what it names";

/* These are a command's to have made, so one may be a pipe that nobody will ever write. */
static bool read_plain_file(const char *path, size_t limit, struct buffer *contents)
{
    struct stat status;
    CLEANUP(descriptor_close) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           file_read_descriptor(fd, path, limit, contents, &(struct error){{0}});
}

/* For a path that leads nowhere: bans the first name on it that is missing, beyond any links. */
static void ban(struct view *view, const char *path)
{
    CLEANUP(trail_free) struct trail trail;
    if (!trail_follow(&trail, path, &(struct error){{0}}) && errno == EACCES &&
        view_can_change(view, trail.real))
        view_guard(view, SIGHT_HIDDEN, trail.real, "it cannot be searched", true);
    if (trail.missing && view_can_change(view, trail.missing))
        view_add(view, SIGHT_BANNED, trail.missing, NULL, why);
    view_pin_trail(view, &trail);
}

static void lock_if_linked(struct view *view, const char *path, const char *name, unsigned type)
{
    (void)name;
    if (type == DT_LNK && !view_guard(view, SIGHT_LOCKED, path, why, false))
        ban(view, path);
}

/* A name is relative to the file that includes it, or starts with "~/" or "~USER/". */
static char *included_path(const struct view *view, const char *config, const char *name)
{
    if (name[0] != '~')
        return path_beside(config, name);
    const char *rest = strchrnul(name, '/');
    CLEANUP(string_free) char *login = string_format("%.*s", (int)(rest - name - 1), name + 1);
    const struct passwd *user = *login ? getpwnam(login) : NULL;
    return string_format("%s%s", user ? user->pw_dir : view->home, rest);
}

static void guard_config(struct view *view, const char *path, unsigned *budget);

/* `budget` is how many more files may be read, since they can include each other. */
static void lock_includes(struct view *view, const char *config, unsigned *budget)
{
    struct stat status;
    if (view->unread || stat(config, &status) != 0)
        return;
    if (!*budget || (size_t)status.st_size > GIT_FILE_MAX)
        view->unread = string_format("%s", config);
    SCOPED_BUFFER(contents);
    if (view->unread || !read_plain_file(config, GIT_FILE_MAX, &contents))
        return;
    --*budget;
    SCOPED_BUFFER(names);
    git_config_list_includes(buffer_slice(&contents), &names);
    for (struct slice rest = buffer_slice(&names), name; slice_cut(rest, '\0', &name, &rest);) {
        CLEANUP(string_free) char *path = included_path(view, config, name.data);
        guard_config(view, path, budget);
    }
}

static void guard_config(struct view *view, const char *path, unsigned *budget)
{
    if (path_is_directory(path))
        return;
    if (view_guard(view, SIGHT_LOCKED, path, why, false))
        lock_includes(view, path, budget);
    else
        ban(view, path);
}

void plan_outer_git_config(struct view *view)
{
    const char *given = getenv("XDG_CONFIG_HOME");
    CLEANUP(string_free) char *classic = string_format("%s/.gitconfig", view->home);
    CLEANUP(string_free)
    char *modern = given && *given ? string_format("%s/git/config", given)
                                   : string_format("%s/.config/git/config", view->home);
    const char *files[] = {"/etc/gitconfig", classic, modern, getenv("GIT_CONFIG_SYSTEM"),
                           getenv("GIT_CONFIG_GLOBAL")};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (files[i] && files[i][0] == '/')
            guard_config(view, files[i], &(unsigned){INCLUDES_MAX});
}

static void guard_repository(struct view *view, const char *directory);

/* A submodule's name may have slashes, so its repository may lie some levels down. */
static void visit_in_repository(struct view *view, const char *path, const char *name,
                                unsigned type)
{
    (void)name;
    CLEANUP(string_free) char *head = string_format("%s/HEAD", path);
    if (type == DT_DIR && file_exists(head))
        guard_repository(view, path);
    else if (type == DT_DIR)
        plan_visit(view, path, visit_in_repository);
}

/* git runs programs that these name. With "commondir" it reads them from wherever that says. */
static void guard_repository(struct view *view, const char *directory)
{
    static const char *const names[] = {"config.worktree", "config", "hooks", "commondir"};
    CLEANUP(string_free) char *common = string_format("%s/commondir", directory);
    bool is_worktree = file_exists(common);
    if (access(directory, R_OK | X_OK) != 0) {
        view_guard(view, SIGHT_HIDDEN, directory, "it cannot be searched", true);
        return;
    }

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        CLEANUP(string_free) char *path = string_format("%s/%s", directory, names[i]);
        bool is_read_here = i == 0 || !is_worktree;
        if (view_guard(view, SIGHT_LOCKED, path, why, false) || !is_read_here)
            continue;
        if (strcmp(names[i], "hooks") == 0 && !file_exists(path) && view_can_change(view, path))
            view_add(view, SIGHT_LOCKED, path, NULL, why)->lacking = true;
        else
            ban(view, path);
    }
    CLEANUP(string_free) char *config = string_format("%s/config", directory);
    CLEANUP(string_free) char *own_config = string_format("%s/config.worktree", directory);
    CLEANUP(string_free) char *hooks = string_format("%s/hooks", directory);
    CLEANUP(string_free) char *modules = string_format("%s/modules", directory);
    CLEANUP(string_free) char *worktrees = string_format("%s/worktrees", directory);
    lock_includes(view, config, &(unsigned){INCLUDES_MAX});
    lock_includes(view, own_config, &(unsigned){INCLUDES_MAX});
    CLEANUP(string_free) char *real_hooks = realpath(hooks, NULL);
    if (real_hooks && !view_can_change(view, real_hooks))
        plan_visit(view, real_hooks, lock_if_linked);
    plan_visit(view, modules, visit_in_repository);
    plan_visit(view, worktrees, visit_in_repository);
}

/* ".git" is the repository, a link to it, or a file that says where it is. */
void plan_dot_git(struct view *view, const char *path)
{
    SCOPED_BUFFER(contents);
    CLEANUP(string_free) char *named = NULL;
    if (read_plain_file(path, PATH_MAX, &contents)) {
        struct slice text = buffer_slice(&contents);
        slice_skip(&text, SLICE("gitdir: "));
        text = slice_without_line_end(slice_first(text, slice_find(text, '\n')));
        CLEANUP(string_free) char *target = slice_to_string(text);
        named = path_beside(path, target);
    }
    if (!path_is_directory(path))
        view_guard(view, SIGHT_LOCKED, path, "it says where the repository is", false);

    CLEANUP(trail_free) struct trail trail;
    if (trail_follow(&trail, named ? named : path, &(struct error){{0}}) &&
        path_is_directory(trail.real)) {
        view_pin_trail(view, &trail);
        if (view_can_change(view, trail.real))
            guard_repository(view, trail.real);
    }
}

void plan_if_repository(struct view *view, const char *directory)
{
    CLEANUP(string_free) char *head = string_format("%s/HEAD", directory);
    CLEANUP(string_free) char *objects = string_format("%s/objects", directory);
    CLEANUP(string_free) char *common = string_format("%s/commondir", directory);
    if (path_is_directory(directory) && file_exists(head) &&
        (file_exists(objects) || file_exists(common)))
        guard_repository(view, directory);
}

static bool has_name_of(struct slice index, struct slice object, const EVP_MD *algorithm)
{
    uint8_t name[EVP_MAX_MD_SIZE];
    unsigned length;
    return EVP_Digest(object.data, object.length, name, &length, algorithm, NULL) &&
           slice_contains(index, (struct slice){(const char *)name, length});
}

/* The index is not parsed: whoever put the digest of these contents anywhere in it knew them. */
bool is_in_git_index(const char *path)
{
    SCOPED_BUFFER(contents);
    SCOPED_BUFFER(object);
    if (!read_plain_file(path, GIT_FILE_MAX, &contents) || !buffer_length(&contents))
        return false;
    buffer_printf(&object, "blob %zu%c", buffer_length(&contents), '\0');
    buffer_add(&object, buffer_slice(&contents));

    for (struct slice above = slice_of(path), name; slice_next_back(&above, '/', &name);) {
        CLEANUP(string_free) char *file = string_format("%.*s/.git/index", SLICE_ARGS(above));
        SCOPED_BUFFER(index);
        if (read_plain_file(file, GIT_INDEX_MAX, &index))
            return has_name_of(buffer_slice(&index), buffer_slice(&object), EVP_sha1()) ||
                   has_name_of(buffer_slice(&index), buffer_slice(&object), EVP_sha256());
    }
    return false;
}
