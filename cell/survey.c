/* Looks through a project for what a command must not read, or leave behind for the host. */
#include "cell/plan.h"
#include "common/file.h"

#include <dirent.h>
#include <errno.h>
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

/* False unless all of it was read. */
static bool visit_entries(struct view *view, const char *directory, visitor *visit)
{
    DIR *entries = strlen(directory) < SURVEYED_PATH_MAX && access(directory, X_OK) == 0
                       ? opendir(directory)
                       : NULL;
    if (!entries)
        return false;
    for (const struct dirent *entry; errno = 0, (entry = readdir(entries));) {
        const char *name = entry->d_name;
        if ((entry->d_type == DT_REG && name[0] != '.') || strcmp(name, ".") == 0 ||
            strcmp(name, "..") == 0)
            continue;
        CLEANUP(string_free) char *path = string_format("%s/%s", directory, name);
        struct stat status;
        bool asks = entry->d_type == DT_UNKNOWN && lstat(path, &status) == 0;
        visit(view, path, name, asks ? IFTODT(status.st_mode) : entry->d_type);
    }
    bool whole = !errno;
    closedir(entries);
    return whole;
}

/* A directory that cannot be read now could be opened by its owner later, so it is hidden. */
void plan_visit(struct view *view, const char *directory, visitor *visit)
{
    if (!visit_entries(view, directory, visit) && path_is_directory(directory))
        view_guard(view, SIGHT_HIDDEN, directory, "it cannot be searched for .env files", true);
}

/* git would take a tracked file that is hidden for one that has been emptied. */
static bool is_shared(const char *path, const char *name)
{
    return strcmp(name, ".env") != 0 && is_in_git_index(path);
}

/* A bare repository can have any name, so it is known by what it holds. */
static void plan_around_objects(struct view *view, const char *objects)
{
    CLEANUP(string_free) char *directory = path_parent(objects);
    if (view_can_change(view, directory))
        plan_if_repository(view, directory);
}

static void visit_in_project(struct view *view, const char *path, const char *name, unsigned type)
{
    if (strcmp(name, "objects") == 0)
        plan_around_objects(view, path);
    if (strcmp(name, ".git") == 0)
        plan_dot_git(view, path);
    else if (type == DT_DIR && is_surveyed(name))
        plan_visit(view, path, visit_in_project);
    else if (type == DT_SOCK)
        view_guard(view, SIGHT_HIDDEN, path, "a socket of the host's", false);
    else if (is_env_file(slice_of(name)) && !path_is_directory(path) && !is_shared(path, name))
        view_guard(view, SIGHT_HIDDEN, path, "it may hold credentials", false);
}

void plan_survey(struct view *view, const char *directory)
{
    plan_if_repository(view, directory);
    plan_visit(view, directory, visit_in_project);
}
