#include "cell/warden.h"

#include "cell/bubblewrap.h"
#include "cell/mounts.h"
#include "cell/note.h"
#include "cell/program.h"
#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* In milliseconds. The kernel reports a lost mount, but not a renamed file or a banned one. */
#define PATROL_INTERVAL 100

/* The warden's own state. */
struct post {
    const struct view *view;
    const struct host_ports *ports;
    char *bwrap, *nft;
    int front, init, inits_end;
    struct bubblewrap bubblewrap;
    struct namespaces namespaces;
    int mount_table, host_root;
    int input, guarded_input; /* if stdin is a file; else 0 */
    struct error uncaptured;
};

static bool write_setting(const char *path, const char *text)
{
    CLEANUP(descriptor_close) int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && file_write_all(fd, slice_of(text));
}

/*
 * We are root in these, for nft and the mounts. bubblewrap makes the command its user again. Only a
 * process that can be dumped may write its own maps.
 */
static bool enter_namespaces(struct post *post, struct error *error)
{
    CLEANUP(string_free)
    char *users = string_format("0 %u 1", geteuid()), *groups = string_format("0 %u 1", getegid());
    if (prctl(PR_SET_DUMPABLE, 1) != 0 ||
        unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS) != 0 ||
        !write_setting("/proc/self/setgroups", "deny") ||
        !write_setting("/proc/self/uid_map", users) ||
        !write_setting("/proc/self/gid_map", groups) || prctl(PR_SET_DUMPABLE, 0) != 0)
        return fail(
            error,
            "cannot make a user namespace (%s); see the sysctls user.max_user_namespaces and "
            "kernel.apparmor_restrict_unprivileged_userns, or a container's seccomp profile",
            strerror(errno));

    /* Its ports are its own, so a server inside may have port 80. */
    write_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    write_setting("/proc/sys/net/ipv4/ping_group_range", "0 0");
    post->namespaces.host = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    post->host_root = open("/", O_PATH | O_CLOEXEC);
    return (post->namespaces.host >= 0 && post->host_root >= 0) ||
           fail_errno(error, "cannot open a mount namespace");
}

/* Through /dev/stdin, a file that was given for reading could be opened again for writing. */
static bool guard_input(struct post *post, struct error *error)
{
    struct stat status;
    if (fstat(STDIN_FILENO, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_nlink ||
        (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) != O_RDONLY ||
        (status.st_uid != geteuid() && access("/dev/stdin", W_OK) != 0))
        return true;
    post->input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    post->guarded_input = mounts_reopen_read_only(STDIN_FILENO);
    return (post->guarded_input >= 0 &&
            lseek(post->guarded_input, lseek(post->input, 0, SEEK_CUR), SEEK_SET) >= 0 &&
            dup2(post->guarded_input, STDIN_FILENO) >= 0) ||
           fail(error, "the file on stdin cannot be kept from being changed; pipe it in instead");
}

/* Whoever reads the file next goes on from where the command stopped. */
static void give_input_back(const struct post *post)
{
    if (post->guarded_input > 0)
        lseek(post->input, lseek(post->guarded_input, 0, SEEK_CUR), SEEK_SET);
}

static bool set_up_network(struct post *post, struct error *error)
{
    SCOPED_BUFFER(listeners);
    if (!network_listen(post->ports, &listeners, error))
        return false;
    BUFFER_FOREACH(struct listener, listener, &listeners) {
        note_send(post->front, NOTE_LISTENER, (int)listener->way, NULL, listener->fd);
        listener_close(listener);
    }
    note_send(post->front, NOTE_LISTENING, 0, NULL, -1);
    network_capture(post->nft, &post->uncaptured);
    return true;
}

static bool set_up_files(struct post *post, struct error *error)
{
    struct note process = note_receive(post->init), arrival = note_receive(post->init);
    descriptor_close(&post->init);
    if (arrival.kind != NOTE_NAMESPACE)
        return bubblewrap_explain_failure(&post->bubblewrap, error);
    post->namespaces.cell = arrival.fd;
    post->bubblewrap.init = process.fd;
    if (note_receive(post->front).kind != NOTE_FILES_READY)
        return fail(error, "the run was given up");

    /* The cell's /proc knows nothing of this process. */
    CLEANUP(descriptor_close) int self = open("/proc/self", O_PATH | O_CLOEXEC);
    if (!mounts_apply(post->view, post->namespaces, error))
        return false;
    post->mount_table = openat(self, "mountinfo", O_RDONLY | O_CLOEXEC);
    note_send(post->front, NOTE_SEALED, 0, post->uncaptured.message, -1);
    return true;
}

static bool patrol(const struct post *post, struct error *error)
{
    struct pollfd events[] = {
        {.fd = post->front, .events = POLLIN},
        {.fd = post->bubblewrap.ended, .events = POLLIN},
        {.fd = post->mount_table, .events = POLLPRI},
    };
    while (!events[0].revents && !events[1].revents) {
        if (!mounts_mend(post->view, post->namespaces, error) ||
            !mounts_sweep(post->view, post->host_root, error))
            return false;
        poll(events, COUNT_OF(events), PATROL_INTERVAL);
    }
    return true;
}

static _Noreturn void keep_post(struct post *post)
{
    struct error error;
    uid_t user = geteuid();
    gid_t group = getegid();
    pid_t front = getppid();
    prctl(PR_SET_NAME, "eclusa-warden");

    bool started = enter_namespaces(post, &error) && guard_input(post, &error) &&
                   bubblewrap_start(&post->bubblewrap, post->bwrap, post->view, user, group,
                                    post->inits_end, &error);
    descriptor_close(&post->inits_end);
    descriptors_let_go_of_stdio();
    bool sealed = started && set_up_network(post, &error) && set_up_files(post, &error);
    bool sound = sealed && patrol(post, &error);
    if (started)
        bubblewrap_stop(&post->bubblewrap);
    give_input_back(post);
    if ((sealed && !mounts_sweep(post->view, post->host_root, &error)) || !sound)
        note_send(post->front, NOTE_FAILED, 0, error.message, -1);

    /* The front may have stopped along with a command that has since been ended. */
    if (getppid() == front)
        kill(front, SIGCONT);
    _exit(0);
}

bool warden_start(struct warden *warden, const struct view *view, const struct host_ports *ports,
                  struct error *error)
{
    *warden = (struct warden){.notes = -1, .init_notes = -1};
    CLEANUP(string_free)
    char *bwrap = program_find("bwrap", view), *nft = program_find("nft", view);
    int to_warden[2], to_init[2];
    if (!bwrap)
        return fail(
            error,
            "bubblewrap (bwrap) is not on the PATH; install it, as with `apt install bubblewrap`");
    if (!note_pair(to_warden, error) || !note_pair(to_init, error))
        return false;

    /* A terminal signals a whole job. In the warden, bubblewrap and init, all stays blocked. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0) {
        close(to_warden[0]);
        keep_post(&(struct post){view, ports, bwrap, nft, to_warden[1], to_init[0], to_init[1]});
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    descriptor_close(&to_warden[1]);
    descriptor_close(&to_init[1]);
    *warden = (struct warden){LARGER(pid, 0), to_warden[0], to_init[0]};
    return pid > 0 || fail_errno(error, "cannot start a process");
}

static bool expect(struct note note, enum note_kind kind, struct error *error)
{
    return note.kind == kind ||
           fail(error, "%s",
                note.kind == NOTE_FAILED ? note.text.message
                                         : "the sandbox ended while it was being made");
}

bool warden_await_listeners(const struct warden *warden, struct buffer *listeners,
                            struct error *error)
{
    struct note note;
    while ((note = note_receive(warden->notes)).kind == NOTE_LISTENER) {
        struct listener listener = {.fd = note.fd, .way = (enum way)note.number};
        BUFFER_PUSH(listeners, listener);
    }
    return expect(note, NOTE_LISTENING, error);
}

void warden_proceed(const struct warden *warden)
{
    note_send(warden->notes, NOTE_FILES_READY, 0, NULL, -1);
}

bool warden_await_seal(const struct warden *warden, struct error *uncaptured, struct error *error)
{
    struct note note = note_receive(warden->notes);
    *uncaptured = note.text;
    return expect(note, NOTE_SEALED, error);
}

bool warden_stop(struct warden *warden, struct error *error)
{
    bool sound = true;
    descriptor_close(&warden->init_notes);
    shutdown(warden->notes, SHUT_WR);
    for (struct note note; warden->pid && (note = note_receive(warden->notes)).kind != NOTE_NONE;
         descriptor_close(&note.fd))
        if (note.kind == NOTE_FAILED)
            sound = fail(error, "%s", note.text.message);
    descriptor_close(&warden->notes);
    if (warden->pid)
        waitpid(warden->pid, NULL, 0);
    warden->pid = 0;
    return sound;
}
