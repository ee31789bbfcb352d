/* Looks through a project for what a command must not read, or must not leave behind for the host.
 */
#include "cell/plan.h"
#include "common/file.h"

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

/* Deeper than this, a path could not be named, so what lies there is hidden whole. */
#define SURVEYED_PATH_MAX (PATH_MAX / 2)

/* These are large, and hold only what was downloaded or built. Nothing guarded can be moved in. */
static const char *const unsurveyed[] = {"node_modules", "site-packages", "__pycache__"};

static const char *const template_endings[] = {".example", ".sample", ".template", ".dist"};

static bool is_env_file(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(template_endings); i++)
        if (slice_ends_with(name, slice_of(template_endings[i])))
            return false;
    return slice_is(name, ".env") || slice_is(name, ".envrc") ||
           slice_starts_with(name, SLICE(".env."));
}

static bool is_surveyed(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(unsurveyed); i++)
        if (strcmp(name, unsurveyed[i]) == 0)
            return false;
    return true;
}

static bool is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

typedef void visitor(struct view *view, const char *path, const char *name, unsigned type);

/* A directory that cannot be read now could be opened by its owner later, so it is hidden. */
static void visit_entries(struct view *view, const char *directory, visitor *visit)
{
    DIR *entries = strlen(directory) < SURVEYED_PATH_MAX && access(directory, X_OK) == 0
                       ? opendir(directory)
                       : NULL;
    if (!entries) {
        if (is_directory(directory))
            view_guard(view, SIGHT_HIDDEN, directory, "it cannot be searched for .env files", true);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(entries));) {
        const char *name = entry->d_name;
        if ((entry->d_type == DT_REG && name[0] != '.') || strcmp(name, ".") == 0 ||
            strcmp(name, "..") == 0)
            continue;
        CLEANUP(string_free) char *path = string_format("%s/%s", directory, name);
        struct stat status;
        bool asks = entry->d_type == DT_UNKNOWN && lstat(path, &status) == 0;
        visit(view, path, name, asks ? IFTODT(status.st_mode) : entry->d_type);
    }
    closedir(entries);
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
        visit_entries(view, path, visit_in_repository);
}

/* git runs programs that these name. With "commondir" it reads them from wherever that says. */
static void guard_repository(struct view *view, const char *directory)
{
    static const char *const why = "git on the host would run what it names";
    static const char *const names[] = {"config", "hooks", "commondir"};
    CLEANUP(string_free) char *common = string_format("%s/commondir", directory);
    bool is_worktree = file_exists(common);
    if (access(directory, R_OK | X_OK) != 0) {
        view_guard(view, SIGHT_HIDDEN, directory, "it cannot be searched", true);
        return;
    }

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        CLEANUP(string_free) char *path = string_format("%s/%s", directory, names[i]);
        if (view_guard(view, SIGHT_LOCKED, path, why, false) || is_worktree ||
            !view_can_change(view, path))
            continue;
        if (file_exists(path)) /* a link that leads nowhere yet */
            view_add(view, SIGHT_HIDDEN, path, NULL, why);
        else if (strcmp(names[i], "hooks") == 0)
            view_add(view, SIGHT_LOCKED, path, NULL, why)->lacking = true;
        else
            view_add(view, SIGHT_BANNED, path, NULL, why);
    }
    CLEANUP(string_free) char *own_config = string_format("%s/config.worktree", directory);
    CLEANUP(string_free) char *modules = string_format("%s/modules", directory);
    CLEANUP(string_free) char *worktrees = string_format("%s/worktrees", directory);
    view_guard(view, SIGHT_LOCKED, own_config, why, false);
    visit_entries(view, modules, visit_in_repository);
    visit_entries(view, worktrees, visit_in_repository);
}

/* ".git" is the repository, a link to it, or a file that says where it is. */
static void guard_dot_git(struct view *view, const char *path)
{
    SCOPED_BUFFER(contents);
    struct stat status;
    CLEANUP(string_free) char *named = NULL;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        file_read(path, PATH_MAX, &contents, &(struct error){{0}})) {
        struct slice text = buffer_slice(&contents);
        slice_skip(&text, SLICE("gitdir: "));
        CLEANUP(string_free)
        char *target = slice_to_string(slice_first(text, slice_find(text, '\n')));
        named = path_beside(path, target);
    }
    if (!is_directory(path))
        view_guard(view, SIGHT_LOCKED, path, "it says where the repository is", false);

    CLEANUP(trail_free) struct trail trail;
    if (trail_follow(&trail, named ? named : path, &(struct error){{0}}) &&
        is_directory(trail.real)) {
        view_pin_trail(view, &trail);
        if (view_can_change(view, trail.real))
            guard_repository(view, trail.real);
    }
}

static void visit_in_project(struct view *view, const char *path, const char *name, unsigned type)
{
    if (strcmp(name, ".git") == 0)
        guard_dot_git(view, path);
    else if (type == DT_DIR && is_surveyed(name))
        visit_entries(view, path, visit_in_project);
    else if (type == DT_SOCK)
        view_guard(view, SIGHT_HIDDEN, path, "a socket of the host's", false);
    else if (is_env_file(slice_of(name)) && !is_directory(path))
        view_guard(view, SIGHT_HIDDEN, path, "it may hold credentials", false);
}

void plan_survey(struct view *view, const char *directory)
{
    visit_entries(view, directory, visit_in_project);
}
