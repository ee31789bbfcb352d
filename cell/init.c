#include "cell/init.h"

#include "cell/filter.h"
#include "cell/note.h"
#include "common/file.h"
#include "common/wire.h"
#include "proxy/net/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define LAUNCH_SIZE_MAX (64 * MIB)
#define GRACE (5 * SECOND)

/* The deadline is by the wall clock, which can jump while we wait. */
#define DEADLINE_POLL SECOND

#define STATUS_OUR_FAILURE 125
#define STATUS_NOT_RUNNABLE 126
#define STATUS_NOT_FOUND 127

static struct launch launch;
static pid_t command;
static bool ending;

static char **take_strings(struct cursor *cursor)
{
    size_t count = (size_t)cursor_number(cursor, 4);
    char **strings = allocate((count + 1) * sizeof *strings);
    for (size_t i = 0; i < count; i++)
        strings[i] = slice_to_string(cursor_take(cursor));
    return strings;
}

static void give_terminal(pid_t group)
{
    CLEANUP(descriptor_close) int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    tcsetpgrp(terminal, group);
}

static _Noreturn void become_command(struct cursor *cursor)
{
    const char *directory = slice_to_string(cursor_take(cursor));
    char **arguments = take_strings(cursor);
    environ = take_strings(cursor);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(INIT_STDIO_FD + fd, fd);
    closefrom(STDERR_FILENO + 1);
    if (launch.own_group)
        setpgid(0, 0);
    if (launch.foreground)
        give_terminal(getpid());

    struct error error;
    if (!(chdir(directory) == 0 || fail_errno(&error, "cannot enter %s", directory)) ||
        !filter_install(&error)) {
        report("%s", error.message);
        _exit(STATUS_OUR_FAILURE);
    }
    signal(SIGXFSZ, SIG_DFL);
    sigprocmask(SIG_SETMASK, &launch.blocked, NULL);
    execvp(arguments[0], arguments);

    if (errno != ENOENT) {
        report("%s: %s", arguments[0], strerror(errno));
        _exit(STATUS_NOT_RUNNABLE);
    }
    report("%s: not found in the sandbox; if the host has it, show it with --read", arguments[0]);
    _exit(STATUS_NOT_FOUND);
}

static bool start_command(int file)
{
    SCOPED_BUFFER(contents);
    if (!file_read_descriptor(file, "the command", LAUNCH_SIZE_MAX, &contents,
                              &(struct error){{0}}))
        return false;
    struct cursor cursor = {buffer_slice(&contents), false};
    cursor_copy(&cursor, &launch, sizeof launch);
    command = fork();
    if (command == 0)
        become_command(&cursor);
    if (command > 0 && launch.own_group)
        setpgid(command, command);
    closefrom(INIT_STDIO_FD);
    return command > 0;
}

/* What a terminal would send goes to the whole job, and the rest to the one that was meant. */
static void pass_signal(int number)
{
    bool for_job = number == SIGINT || number == SIGQUIT || number == SIGHUP ||
                   number == SIGWINCH || number == SIGCONT || number == SIGTSTP ||
                   number == SIGTTIN || number == SIGTTOU;
    if (!(launch.own_group && for_job) || kill(-command, number) != 0)
        kill(command, number);
}

static void begin_ending(void)
{
    if (ending)
        return;
    ending = true;
    launch.deadline = clock_wall() + GRACE;
    kill(-1, SIGTERM);
    kill(-1, SIGCONT);
}

static void hear(void)
{
    struct note note = note_receive(INIT_NOTES_FD);
    if (note.kind == NOTE_SIGNAL)
        pass_signal(note.number);
    else if (note.kind == NOTE_FOREGROUND)
        give_terminal(command);
    else if (note.kind == NOTE_END)
        begin_ending();
    else
        _exit(0);
}

static void reap(void)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid != command)
            continue;
        if (!WIFSTOPPED(status)) {
            note_send(INIT_NOTES_FD, NOTE_EXITED, status, NULL, -1);
            _exit(0);
        }
        if (!ending)
            note_send(INIT_NOTES_FD, NOTE_STOPPED, WSTOPSIG(status), NULL, -1);
    }
}

static _Noreturn void supervise(int children)
{
    for (uid_t sender;;) {
        while (signals_take(children, &sender))
            continue;
        reap();
        int64_t left = launch.deadline - clock_wall();
        if (left <= 0 && ending)
            kill(-1, SIGKILL);
        if (left <= 0 && !ending)
            note_send(INIT_NOTES_FD, NOTE_OVERDUE, 0, NULL, -1);
        if (left <= 0)
            begin_ending();

        struct pollfd events[] = {{.fd = INIT_NOTES_FD, .events = POLLIN},
                                  {.fd = children, .events = POLLIN}};
        int patience = launch.deadline == NEVER
                           ? -1
                           : (int)(left > 0 ? SMALLER(left, DEADLINE_POLL) : DEADLINE_POLL);
        if (poll(events, COUNT_OF(events), patience) > 0 && events[0].revents)
            hear();
    }
}

void init_main(void)
{
    if (getpid() != 1) {
        report("only `eclusa run` starts an init");
        _exit(STATUS_OUR_FAILURE);
    }
    note_send(INIT_NOTES_FD, NOTE_PROCESS, 0, NULL, pidfd_open(getpid(), 0));
    note_send(INIT_NOTES_FD, NOTE_NAMESPACE, 0, NULL,
              open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC));

    struct error error;
    struct note note = note_receive(INIT_NOTES_FD);
    if (note.kind != NOTE_LAUNCH || !start_command(note.fd))
        _exit(STATUS_OUR_FAILURE);
    int children = signals_open((const int[]){SIGCHLD, 0}, &error);
    if (children < 0)
        _exit(STATUS_OUR_FAILURE);
    supervise(children);
}
