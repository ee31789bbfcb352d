#include "cell/program.h"

#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define DESCRIPTORS_MAX 8

char *program_find(const char *name, const struct view *view)
{
    const char *given = getenv("PATH");
    CLEANUP(string_free)
    char *search = string_format("%s:/usr/sbin:/sbin", given ? given : "/usr/bin:/bin");
    for (struct slice rest = slice_of(search), directory; slice_next(&rest, ':', &directory);) {
        CLEANUP(string_free) char *path = string_format("%.*s/%s", SLICE_ARGS(directory), name);
        CLEANUP(trail_free) struct trail trail = {0};
        if (slice_starts_with(directory, SLICE("/")) && access(path, X_OK) == 0 &&
            trail_follow(&trail, path, &(struct error){{0}}) && !view_doubtful_link(view, &trail) &&
            !view_can_change(view, trail.real))
            return TAKE(path);
    }
    return NULL;
}

/* Each is first moved out of the way, since one may be where another belongs. */
static bool arrange(const int *fds, int count)
{
    int null = open("/dev/null", O_RDWR), moved[DESCRIPTORS_MAX];
    for (int i = 0; i < count; i++)
        moved[i] = fcntl(fds[i] < 0 ? null : fds[i], F_DUPFD, DESCRIPTORS_MAX);
    for (int i = 0; i < count; i++)
        if (dup2(moved[i], i) < 0)
            return false;
    closefrom(count);
    return true;
}

pid_t program_start(const char *const *arguments, char *const *environment, const int *fds,
                    int count)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    if (arrange(fds, count))
        execve(arguments[0], (char *const *)arguments, environment);
    fprintf(stderr, "%s: %s\n", arguments[0], strerror(errno));
    _exit(127);
}

bool program_run(const char *const *arguments, char *const *environment, int which,
                 struct buffer *output)
{
    int ends[2], fds[] = {-1, -1, -1}, status;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    fds[which] = ends[1];
    pid_t pid = program_start(arguments, environment, fds, COUNT_OF(fds));
    descriptor_close(&ends[1]);
    bool whole = file_read_descriptor(ends[0], arguments[0], MIB, output, &(struct error){{0}});
    descriptor_close(&ends[0]);
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0 && whole;
}
