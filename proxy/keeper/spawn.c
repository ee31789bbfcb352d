/* Starts the keeper's helpers: workers, and the clerk. */
#include "proxy/keeper/state.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

/* A fresh exec of the very program that is running, even if an upgrade has replaced its file. */
static int spawn(const char *command, int channel_fd, pid_t *pid)
{
    char *const arguments[] = {(char *)"eclusa", (char *)command, NULL};
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    failure = posix_spawn_file_actions_adddup2(&actions, channel_fd, WORKER_CHANNEL_FD);
    if (!failure)
        failure = posix_spawn_file_actions_addclosefrom_np(&actions, WORKER_CHANNEL_FD + 1);
    for (int fd = STDIN_FILENO; !failure && fd <= STDOUT_FILENO; fd++)
        failure = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    if (!failure)
        failure = posix_spawn(pid, "/proc/self/exe", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

pid_t spawn_self(const char *command, struct channel *channel, struct task *owner,
                 struct error *error)
{
    int pair[2] = {-1, -1};
    pid_t pid = 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0)
        errno = spawn(command, pair[1], &pid);
    descriptor_close(&pair[1]);
    CLEANUP(descriptor_close) int ours = pair[0];
    if (errno) {
        error_set_errno(error, "cannot start a process");
        return 0;
    }
    channel_open(channel, descriptor_take(&ours), false, owner);
    return pid;
}
