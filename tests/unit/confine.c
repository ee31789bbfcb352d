/* Each deed is tried in a child of its own. No socket is connected or bound. */
#include "proxy/worker/confine.h"

#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNCONFINABLE 255

static char folder[] = "/tmp/eclusa-confine-XXXXXX";
static char *file, *new_file, *memory_by_name;
static int pipe_ends[2];
static pid_t parent;

/* Each returns a negative number, and sets errno, if it fails. */
#define DEED(name, call)     \
    static long name(void)   \
    {                        \
        return (long)(call); \
    }

DEED(read_a_file, open(file, O_RDONLY))
DEED(list_a_folder, open(folder, O_RDONLY | O_DIRECTORY))
DEED(write_a_file, open(file, O_WRONLY))
DEED(empty_a_file, open(file, O_RDONLY | O_TRUNC))
DEED(make_a_file, open(new_file, O_RDONLY | O_CREAT, 0600))
DEED(change_a_mode, chmod(file, 0600))
DEED(remove_a_file, unlink(file))
DEED(make_a_unix_socket, socket(AF_UNIX, SOCK_STREAM, 0))
DEED(make_a_pair_of_sockets, socketpair(AF_UNIX, SOCK_DGRAM, 0, (int[2]){0}))
DEED(signal_another, kill(parent, 0))
DEED(signal_anothers_thread, tgkill(parent, parent, 0))
DEED(aim_a_descriptors_signals, fcntl(pipe_ends[0], F_SETOWN, parent))
DEED(have_a_descriptor_signal, fcntl(pipe_ends[0], F_SETFL, O_ASYNC))
DEED(control_a_device, ioctl(pipe_ends[0], FIOASYNC, &(int){0}))
DEED(change_a_limit, setrlimit(RLIMIT_CORE, &(struct rlimit){0}))
DEED(make_code, mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? -1 : 0)
DEED(start_a_process, fork())
DEED(run_a_program, execl("/bin/true", "true", NULL))
DEED(read_anothers_memory, process_vm_readv(parent, NULL, 0, NULL, 0, 0))
DEED(trace_another, ptrace(PTRACE_SEIZE, parent, NULL, NULL))
DEED(give_up, raise(SIGABRT))
DEED(make_a_tcp_socket, socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))
DEED(open_memory_again, open(memory_by_name, O_RDONLY))
DEED(read_a_limit, getrlimit(RLIMIT_NOFILE, &(struct rlimit){0}))

/* 0 if it worked, else its errno, or the signal that ended the child as a negative number. */
static int outcome_of(long (*deed)(void), bool confined)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        struct error error;
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        _exit(confined && !confine(&error) ? UNCONFINABLE : deed() < 0 ? errno : 0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

struct trial {
    const char *name;
    long (*deed)(void);
    int outcome;
};

// clang-format off
#define TRIAL(deed, outcome) {#deed, deed, outcome}
// clang-format on

static void expect_only_confinement_to_stop(const struct trial *trial)
{
    expect(trial->name, outcome_of(trial->deed, true) == trial->outcome);
    expect(trial->name, outcome_of(trial->deed, false) == 0);
}

TEST(a_confined_process_reads_no_file)
{
    static const struct trial trials[] = {TRIAL(read_a_file, EACCES), TRIAL(list_a_folder, EACCES)};
    if (!confine_has_landlock())
        skip();
    for (EACH(trial, trials))
        expect_only_confinement_to_stop(trial);
}

TEST(a_confined_process_changes_no_file_and_reaches_no_other_process)
{
    static const struct trial trials[] = {
        TRIAL(write_a_file, ENOSYS),
        TRIAL(empty_a_file, ENOSYS),
        TRIAL(make_a_file, ENOSYS),
        TRIAL(change_a_mode, ENOSYS),
        TRIAL(remove_a_file, ENOSYS),
        TRIAL(make_a_unix_socket, ENOSYS),
        TRIAL(make_a_pair_of_sockets, ENOSYS),
        TRIAL(signal_another, ENOSYS),
        TRIAL(signal_anothers_thread, ENOSYS),
        TRIAL(aim_a_descriptors_signals, ENOSYS),
        TRIAL(have_a_descriptor_signal, ENOSYS),
        TRIAL(control_a_device, ENOSYS),
        TRIAL(change_a_limit, ENOSYS),
        TRIAL(make_code, ENOSYS),
        TRIAL(start_a_process, ENOSYS),
        TRIAL(run_a_program, -SIGSYS),
        TRIAL(read_anothers_memory, -SIGSYS),
    };
    if (!confine_has_seccomp())
        skip();
    for (EACH(trial, trials))
        expect_only_confinement_to_stop(trial);
}

TEST(a_confined_process_traces_no_other)
{
#ifdef HAS_ADDRESS_SANITIZER
    if (!confine_has_landlock())
        skip();
    assert_int_equal(outcome_of(trace_another, true), EPERM);
#else
    if (!confine_has_seccomp())
        skip();
    assert_int_equal(outcome_of(trace_another, true), -SIGSYS);
#endif
}

TEST(a_confined_process_can_do_a_workers_job_and_abort)
{
    static const struct trial trials[] = {TRIAL(make_a_tcp_socket, 0), TRIAL(open_memory_again, 0),
                                          TRIAL(read_a_limit, 0), TRIAL(give_up, -SIGABRT)};
    for (EACH(trial, trials))
        expect(trial->name, outcome_of(trial->deed, true) == trial->outcome);
}

int run_confine_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_confined_process_reads_no_file),
        cmocka_unit_test(a_confined_process_changes_no_file_and_reaches_no_other_process),
        cmocka_unit_test(a_confined_process_traces_no_other),
        cmocka_unit_test(a_confined_process_can_do_a_workers_job_and_abort),
    };
    CLEANUP(descriptor_close) int memory = memfd_create("test", MFD_CLOEXEC);
    if (!mkdtemp(folder) || pipe(pipe_ends) != 0)
        return 1;
    parent = getpid();
    file = string_format("%s/file", folder);
    new_file = string_format("%s/new", folder);
    memory_by_name = string_format("/proc/self/fd/%d", memory);
    close(open(file, O_WRONLY | O_CREAT, 0600));

    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(file);
    unlink(new_file);
    rmdir(folder);
    descriptor_close(&pipe_ends[0]);
    descriptor_close(&pipe_ends[1]);
    return failures;
}
