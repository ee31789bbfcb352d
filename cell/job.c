#include "cell/job.h"

#include "cell/init.h"
#include "cell/note.h"
#include "common/file.h"
#include "common/wire.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#define SIGNAL_BIT(number) ((uint64_t)1 << ((number)-1))
#define SHELL_SIGNAL_BASE 128

static int terminal = -1; /* the controlling one */
static struct launch launch;

dev_t job_terminal(void)
{
    CLEANUP(descriptor_close) int controlling = open("/dev/tty", O_RDWR | O_CLOEXEC);
    dev_t device = terminal_of(controlling);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && !device; fd++)
        device = terminal_of(fd);
    return device;
}

static bool is_in_foreground(void)
{
    return terminal >= 0 && tcgetpgrp(terminal) == getpgrp();
}

/*
 * The command gets a process group of its own, which a shell inside needs, wherever nobody else
 * could miss the terminal. In a pipeline or a script it stays in ours, and shares it as it would
 * without us.
 */
static void choose_group(void)
{
    terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    bool alone = getpgrp() == getpid() && tcgetsid(STDIN_FILENO) > 0 && tcgetsid(STDOUT_FILENO) > 0;
    launch.own_group = terminal < 0 || alone;
    launch.foreground = alone && is_in_foreground();
}

static bool send_launch(const struct job *job, struct error *error)
{
    SCOPED_BUFFER(contents);
    BUFFER_PUSH(&contents, launch);
    wire_put(&contents, slice_of(job->directory));
    wire_put_number(&contents, job->argument_count, 4);
    for (size_t i = 0; i < job->argument_count; i++)
        wire_put(&contents, slice_of(job->arguments[i]));

    const char *name;
    const json_t *value;
    wire_put_number(&contents, json_object_size(job->variables), 4);
    json_object_foreach(job->variables, name, value) {
        CLEANUP(string_free)
        char *variable = string_format("%s=%s", name, json_string_value(value));
        wire_put(&contents, slice_of(variable));
    }

    CLEANUP(descriptor_close) int file = memfd_create("eclusa-launch", MFD_CLOEXEC);
    if (file < 0 || !file_write_all(file, buffer_slice(&contents)) || lseek(file, 0, SEEK_SET) != 0)
        return fail_errno(error, "cannot pass the command in");
    note_send(job->init, NOTE_LAUNCH, 0, NULL, file);
    return true;
}

static void pass_signal(const struct job *job, int number)
{
    if (number == SIGCONT && launch.own_group && is_in_foreground())
        note_send(job->init, NOTE_FOREGROUND, 0, NULL, -1);
    note_send(job->init, NOTE_SIGNAL, number, NULL, -1);
}

/* In our group, the command gets the terminal's signals itself, but for a hang-up. */
static void take_signals(struct job *job, int fd)
{
    for (struct signalfd_siginfo info; read(fd, &info, sizeof info) == sizeof info;) {
        int number = (int)info.ssi_signo;
        bool has_it = !launch.own_group && info.ssi_code == SI_KERNEL && number != SIGHUP;
        job->signals_received |= SIGNAL_BIT(number);
        if (number != SIGCHLD && !has_it)
            pass_signal(job, number);
    }
}

/* `whom` is as for kill(2). */
static void suffer(pid_t whom, int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    kill(whom, number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static void stop_too(struct job *job, int number)
{
    /* A shell's `fg` sends nothing to a job that is running, so this is when we learn of it. */
    bool wants_terminal = number == SIGTTIN || number == SIGTTOU;
    if (wants_terminal && launch.own_group && is_in_foreground()) {
        pass_signal(job, SIGCONT);
        return;
    }

    /* An editor stops its whole group by itself, and that must reach a script that waits for us. */
    bool group_knows =
        launch.own_group || number == SIGSTOP || job->signals_received & SIGNAL_BIT(number);
    job->signals_received &= ~SIGNAL_BIT(number);
    suffer(group_knows ? getpid() : 0, number);

    /* In an orphaned group the kernel does not stop us, so the command must go on too. */
    sigset_t pending;
    if (sigpending(&pending) != 0 || sigismember(&pending, SIGCONT))
        return;
    if (wants_terminal)
        pass_signal(job, SIGHUP);
    pass_signal(job, SIGCONT);
}

static bool follow(struct job *job, int signals, struct error *error)
{
    for (;;) {
        struct pollfd events[] = {
            {.fd = job->init, .events = POLLIN},
            {.fd = signals, .events = POLLIN},
            {.fd = job->proxy_ended ? -1 : job->proxy, .events = POLLIN},
        };
        poll(events, COUNT_OF(events), -1);
        job->signals_received &= ~SIGNAL_BIT(SIGCONT);
        take_signals(job, signals);
        if (events[2].revents) {
            job->proxy_ended = true;
            note_send(job->init, NOTE_END, 0, NULL, -1);
        }
        if (!events[0].revents)
            continue;

        struct note note = note_receive(job->init);
        job->status = note.number;
        if (note.kind == NOTE_STOPPED && job->signals_received & SIGNAL_BIT(SIGCONT))
            continue; /* it has been continued since */
        if (note.kind == NOTE_STOPPED)
            stop_too(job, note.number);
        else if (note.kind == NOTE_OVERDUE)
            job->overdue = true;
        else
            return note.kind == NOTE_EXITED ||
                   fail(error, "the sandbox ended before its command did");
    }
}

bool job_run(struct job *job, struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &launch.blocked);
    CLEANUP(descriptor_close) int signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    if (signals < 0)
        return fail_errno(error, "cannot watch for signals");

    launch.deadline = job->deadline;
    choose_group();
    descriptors_let_go_of_stdio();
    return send_launch(job, error) && follow(job, signals, error);
}

/* A shell breaks off a loop for a child that died of SIGINT, but not for exit status 130. */
int job_exit_status(const struct job *job)
{
    if (!WIFSIGNALED(job->status))
        return WEXITSTATUS(job->status);
    int number = WTERMSIG(job->status);
    if (job->signals_received & SIGNAL_BIT(number) ||
        (number == SIGINT && launch.own_group && terminal >= 0))
        suffer(getpid(), number);
    return SHELL_SIGNAL_BASE + number;
}
