/* The sources on this machine: a command, and a file. */
#include "common/file.h"
#include "secrets/fetch.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_POLL 10
#define NOT_STARTED 127
#define READ_SIZE (16 * KIB)

/* A script finds its interpreter and its tools on the PATH, so no sandbox may add to that. */
static void narrow_path(const struct fetcher *fetcher)
{
    const char *given = getenv("PATH");
    SCOPED_BUFFER(kept);
    for (struct slice rest = slice_of(given ? given : ""), each; slice_next(&rest, ':', &each);) {
        CLEANUP(string_free) char *directory = slice_to_string(each);
        if (directory[0] == '/' && (!fetcher->is_safe || fetcher->is_safe(directory)))
            buffer_printf(&kept, "%s%s", buffer_length(&kept) ? ":" : "", directory);
    }
    setenv("PATH", buffer_length(&kept) ? buffer_string(&kept) : "/usr/bin:/bin", true);
}

/* In a session of its own, with no terminal, and far from any project's files. */
static _Noreturn void become_command(const struct source *source, const struct fetcher *fetcher,
                                     int input, int output)
{
    SCOPED_BUFFER(words);
    for (struct slice rest = source->where, word; slice_cut(rest, '\0', &word, &rest);)
        BUFFER_PUSH(&words, word.data);
    buffer_add_bytes(&words, &(char *){NULL}, sizeof(char *));
    narrow_path(fetcher);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    int null = open("/dev/null", O_RDWR);
    if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && chdir("/") == 0 &&
        dup2(output, STDOUT_FILENO) >= 0 && dup2(input < 0 ? null : input, STDIN_FILENO) >= 0 &&
        dup2(null, STDERR_FILENO) >= 0) {
        closefrom(STDERR_FILENO + 1);
        execv(source->where.data, BUFFER_ITEMS(&words, char *));
    }
    _exit(NOT_STARTED);
}

/* Takes what is there, and closes the pipe at its end. */
static void drain(int *fd, struct buffer *output)
{
    while (*fd >= 0 && buffer_length(output) <= SOURCE_REPLY_MAX) {
        ssize_t count = read(*fd, buffer_reserve(output, READ_SIZE), READ_SIZE);
        if (count < 0)
            return;
        if (count == 0)
            descriptor_close(fd);
        buffer_commit(output, (size_t)count);
    }
}

/* It is the command's exit that counts: an agent that it starts may keep the pipe open for ever. */
static bool collect(pid_t pid, int *fd, int64_t deadline, struct buffer *output, int *status)
{
    while (clock_steady() < deadline && buffer_length(output) <= SOURCE_REPLY_MAX) {
        bool ended = waitpid(pid, status, WNOHANG) == pid;
        drain(fd, output);
        if (ended)
            return true;
        poll(&(struct pollfd){.fd = *fd, .events = POLLIN}, 1, EXIT_POLL);
    }
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return false;
}

bool command_run(const struct source *source, const struct fetcher *fetcher, int input,
                 struct buffer *output, struct error *error)
{
    const char *program = source->where.data;
    int ends[2], status = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot start %s", program);
    CLEANUP(descriptor_close) int ours = ends[0];
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, the exit would go unreported */
    pid_t pid = fcntl(ours, F_SETFL, O_NONBLOCK) == 0 ? fork() : -1;
    if (pid == 0)
        become_command(source, fetcher, input, ends[1]);
    descriptor_close(&ends[1]);
    if (pid < 0)
        return fail_errno(error, "cannot start %s", program);

    bool ended = collect(pid, &ours, clock_steady() + source->timeout, output, &status);
    if (buffer_length(output) > SOURCE_REPLY_MAX)
        return fail(error, "%s printed more than 1 MiB", program);
    if (!ended)
        return fail(error, "%s did not finish in %g s", program, (double)source->timeout / SECOND);
    if (WIFSIGNALED(status))
        return fail(error, "%s was ended by signal %d", program, WTERMSIG(status));
    return !status || fail(error, "%s exited with %d; run the command in / to see why", program,
                           WEXITSTATUS(status));
}

bool fetch_command(const struct source *source, const struct fetcher *fetcher,
                   struct buffer *output, struct error *error)
{
    return command_run(source, fetcher, -1, output, error);
}

bool fetch_file(const struct source *source, struct buffer *output, struct error *error)
{
    CLEANUP(string_free) char *path = slice_to_string(source->where);
    CLEANUP(descriptor_close) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_errno(error, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return fail(error, "%s is not a plain file, so it could not be read again", path);
    return file_read_descriptor(fd, path, SOURCE_REPLY_MAX, output, error);
}
