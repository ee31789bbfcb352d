#include "cell/bubblewrap.h"

#include "cell/note.h"
#include "cell/program.h"
#include "common/file.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define INIT_PROGRAM (CELL_PROGRAMS "/eclusa")

#define ADD(arguments, ...)                                         \
    buffer_add_bytes(arguments, (const char *const[]){__VA_ARGS__}, \
                     sizeof((const char *const[]){__VA_ARGS__}))

static void add_sight(struct buffer *arguments, const struct sight *sight)
{
    if (sight->kind == SIGHT_SYSTEM)
        ADD(arguments, "--ro-bind", sight->path, sight->path);
    else if (sight->kind == SIGHT_SYSTEM_LINK)
        ADD(arguments, "--symlink", sight->source, sight->path);
    else if (sight->kind != SIGHT_PRIVATE)
        return;
    else if (strcmp(sight->path, "/proc") == 0)
        ADD(arguments, "--proc", sight->path);
    else if (strcmp(sight->path, "/dev") == 0)
        ADD(arguments, "--dev", sight->path);
    else
        ADD(arguments, "--perms", strcmp(basename(sight->path), "tmp") == 0 ? "1777" : "0755",
            "--tmpfs", sight->path);
}

/* ttyname(3) looks for the terminal under /dev. */
static void add_terminal(struct buffer *arguments)
{
    const char *name = NULL;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && !name; fd++)
        name = ttyname(fd);
    if (name && access(name, R_OK | W_OK) == 0)
        ADD(arguments, "--dev-bind", name, "/dev/console");
}

bool bubblewrap_start(struct bubblewrap *bubblewrap, const char *program, const struct view *view,
                      uid_t user, gid_t group, int notes, struct error *error)
{
    CLEANUP(string_free) char *self = realpath("/proc/self/exe", NULL);
    CLEANUP(string_free) char *uid = string_format("%u", user), *gid = string_format("%u", group);
    CLEANUP(string_free) char *runtime = string_format("/run/user/%u", user);
    int complaints[2];
    if (!self || pipe2(complaints, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot start bubblewrap");

    /* In a user namespace of its own, a command could shed the mounts that guard its files. */
    SCOPED_BUFFER(arguments);
    ADD(&arguments, program, "--unshare-user", "--disable-userns", "--uid", uid, "--gid", gid,
        "--cap-drop", "ALL");
    ADD(&arguments, "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1",
        "--die-with-parent", "--chdir", "/");
    SIGHTS_FOREACH(sight, &view->sights)
        add_sight(&arguments, sight);
    add_terminal(&arguments);
    ADD(&arguments, "--perms", "0700", "--dir", runtime, "--ro-bind", self, INIT_PROGRAM);
    ADD(&arguments, "--", INIT_PROGRAM, INIT_COMMAND, NULL);

    const int fds[] = {-1,
                       -1,
                       complaints[1],
                       [INIT_NOTES_FD] = notes,
                       [INIT_STDIO_FD] = STDIN_FILENO,
                       STDOUT_FILENO,
                       STDERR_FILENO};
    pid_t pid = program_start(BUFFER_ITEMS(&arguments, const char *), (char *const[]){NULL}, fds,
                              COUNT_OF(fds));
    descriptor_close(&complaints[1]);
    *bubblewrap = (struct bubblewrap){pid, pid > 0 ? pidfd_open(pid, 0) : -1, complaints[0], -1};
    return bubblewrap->ended >= 0 || fail_errno(error, "cannot start bubblewrap");
}

bool bubblewrap_explain_failure(const struct bubblewrap *bubblewrap, struct error *error)
{
    SCOPED_BUFFER(complaint);
    if (!file_read_descriptor(bubblewrap->complaints, "bubblewrap's output", MIB, &complaint,
                              error))
        return false;
    struct slice text = buffer_slice(&complaint);
    return fail(error, "bubblewrap failed%s: %.*s",
                slice_contains(text, SLICE("Unknown option")) ? ", and must be version 0.8 or later"
                                                              : "",
                SLICE_ARGS(text.length ? slice_first(text, slice_find(text, '\n'))
                                       : SLICE("it gave no reason")));
}

/* The kernel ends every process inside before it lets init, and so bubblewrap, be waited for. */
void bubblewrap_stop(const struct bubblewrap *bubblewrap)
{
    pidfd_send_signal(bubblewrap->init >= 0 ? bubblewrap->init : bubblewrap->ended, SIGKILL, NULL,
                      0);
    waitpid(bubblewrap->pid, NULL, 0);
}
