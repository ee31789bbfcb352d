#include "cell/trail.h"

#include "common/file.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINKS_MAX 40

/* `trail->real` is empty for the root. */
static bool walk(struct trail *trail, const char *path, unsigned *links)
{
    if (path[0] == '/')
        trail->real[0] = '\0';
    for (struct slice rest = slice_of(path), name; slice_next(&rest, '/', &name);) {
        char *last_slash = strrchr(trail->real, '/');
        if (slice_is(name, "..") && last_slash)
            *last_slash = '\0';
        if (!name.length || slice_is(name, ".") || slice_is(name, ".."))
            continue;

        char target[PATH_MAX];
        CLEANUP(string_free) char *next = string_format("%s/%.*s", trail->real, SLICE_ARGS(name));
        ssize_t length = readlink(next, target, sizeof target);
        if (length < 0 && errno != EINVAL) {
            trail->missing = errno == ENOENT ? TAKE(next) : NULL;
            return false;
        }
        struct step step = {string_format("%s", next),
                            length < 0 ? NULL : string_format("%.*s", (int)length, target)};
        BUFFER_PUSH(&trail->steps, step);

        errno = ELOOP;
        if (step.target && (++*links > LINKS_MAX || !walk(trail, step.target, links)))
            return false;
        if (!step.target) {
            free(trail->real);
            trail->real = TAKE(next);
        }
    }
    return true;
}

bool trail_follow(struct trail *trail, const char *path, struct error *error)
{
    CLEANUP(string_free) char *absolute = path_absolute(path);
    unsigned links = 0;
    *trail = (struct trail){.real = allocate(sizeof "/")};
    if (!walk(trail, absolute, &links))
        return fail_errno(error, "cannot find %s", path);
    if (!trail->real[0])
        memcpy(trail->real, "/", sizeof "/");
    return true;
}

void trail_free(struct trail *trail)
{
    STEPS_FOREACH(step, trail) {
        free(step->path);
        free(step->target);
    }
    buffer_free(&trail->steps);
    string_free(&trail->real);
    string_free(&trail->missing);
}

bool path_is_within(const char *path, const char *directory)
{
    struct slice rest = slice_of(path);
    return strcmp(directory, "/") == 0 ||
           (slice_skip(&rest, slice_of(directory)) && (!rest.length || rest.data[0] == '/'));
}

bool path_is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}
