#include "proxy/worker/system_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/*
 * All that a request needs is here, with no condition, so the kernel answers from a cache and runs
 * no filter. A call that this architecture lacks is passed over.
 */
// clang-format off
static const int free_calls[] = {
    /* Descriptors */
    SCMP_SYS(read), SCMP_SYS(readv), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(close),
    SCMP_SYS(lseek), SCMP_SYS(_llseek), SCMP_SYS(pipe2), SCMP_SYS(splice), SCMP_SYS(fstat),
    SCMP_SYS(fstat64), SCMP_SYS(newfstatat), SCMP_SYS(fstatat64), SCMP_SYS(statx),
    /* Sockets */
    SCMP_SYS(accept4), SCMP_SYS(connect), SCMP_SYS(shutdown), SCMP_SYS(recv), SCMP_SYS(recvfrom),
    SCMP_SYS(recvmsg), SCMP_SYS(send), SCMP_SYS(sendto), SCMP_SYS(sendmsg), SCMP_SYS(getsockname),
    SCMP_SYS(getpeername), SCMP_SYS(getsockopt), SCMP_SYS(setsockopt),
    /* Waiting, and the time */
    SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_pwait2),
    SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(ppoll_time64), SCMP_SYS(futex),
    SCMP_SYS(futex_time64), SCMP_SYS(sched_yield), SCMP_SYS(restart_syscall),
    SCMP_SYS(clock_gettime), SCMP_SYS(clock_gettime64), SCMP_SYS(gettimeofday), SCMP_SYS(time),
    /* Memory. qsort asks sysinfo how much there is. */
    SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(mlock2),
    SCMP_SYS(sysinfo),
    /* The process itself */
    SCMP_SYS(getrandom), SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(ugetrlimit),
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn), SCMP_SYS(sigreturn),
    SCMP_SYS(sigaltstack), SCMP_SYS(exit), SCMP_SYS(exit_group),
#ifdef HAS_ADDRESS_SANITIZER
    /* To find leaks, it traces this process from a clone. Landlock keeps it from any other. */
    SCMP_SYS(ptrace), SCMP_SYS(prctl), SCMP_SYS(wait4), SCMP_SYS(getppid), SCMP_SYS(getdents),
    SCMP_SYS(getdents64), SCMP_SYS(readlink), SCMP_SYS(readlinkat),
#endif
};

static const int fatal_calls[] = {
    SCMP_SYS(execve), SCMP_SYS(execveat), SCMP_SYS(process_vm_readv), SCMP_SYS(process_vm_writev),
#ifndef HAS_ADDRESS_SANITIZER
    SCMP_SYS(ptrace),
#endif
};

/* The kernel reads only the low half of an int, so only that is compared. */
#define IS(argument, value) {argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value}
#define LACKS(argument, bits) {argument, SCMP_CMP_MASKED_EQ, bits, 0}
#define IS_NULL(argument) {argument, SCMP_CMP_EQ, 0, 0}
#define HAS_TYPE(type) {1, SCMP_CMP_MASKED_EQ, UINT32_MAX & ~(SOCK_NONBLOCK | SOCK_CLOEXEC), type}
// clang-format on

#define WRITING (O_ACCMODE | O_CREAT | O_TRUNC)

/* A call is allowed if it passes all the tests of any one row. */
static const struct narrow_call {
    int call;
    struct scmp_arg_cmp tests[3];
} narrow_calls[] = {
    /* No Unix socket, which would reach the admin socket and the user's other services. */
    {SCMP_SYS(socket), {IS(0, AF_INET), HAS_TYPE(SOCK_STREAM), IS(2, 0)}},
    {SCMP_SYS(socket), {IS(0, AF_INET), HAS_TYPE(SOCK_DGRAM), IS(2, 0)}},
    {SCMP_SYS(socket), {IS(0, AF_INET6), HAS_TYPE(SOCK_STREAM), IS(2, 0)}},
    {SCMP_SYS(socket), {IS(0, AF_INET6), HAS_TYPE(SOCK_DGRAM), IS(2, 0)}},

    /* libmaxminddb opens a descriptor again by its name. Landlock refuses all real files. */
    {SCMP_SYS(openat), {LACKS(2, WRITING)}},
    {SCMP_SYS(open), {LACKS(1, WRITING)}},

    {SCMP_SYS(mmap), {LACKS(2, PROT_EXEC)}},
    {SCMP_SYS(mmap2), {LACKS(2, PROT_EXEC)}},
    {SCMP_SYS(mprotect), {LACKS(2, PROT_EXEC)}},
    {SCMP_SYS(prlimit64), {IS(0, 0), IS_NULL(2)}},

    /* With O_ASYNC or F_SETOWN, a descriptor would signal another process. */
    {SCMP_SYS(fcntl), {IS(1, F_SETFL), LACKS(2, O_ASYNC)}},
    {SCMP_SYS(fcntl), {IS(1, F_GETFL)}},
    {SCMP_SYS(fcntl), {IS(1, F_SETFD)}},
    {SCMP_SYS(fcntl), {IS(1, F_GETFD)}},
    {SCMP_SYS(fcntl), {IS(1, F_DUPFD_CLOEXEC)}},
    {SCMP_SYS(fcntl), {IS(1, F_SETPIPE_SZ)}},

    /* The last three are for newer versions of c-ares. */
    {SCMP_SYS(ioctl), {IS(1, SIOCOUTQNSD)}},
    {SCMP_SYS(ioctl), {IS(1, FIONREAD)}},
    {SCMP_SYS(ioctl), {IS(1, SIOCGIFINDEX)}},
    {SCMP_SYS(ioctl), {IS(1, SIOCGIFNAME)}},

#ifdef HAS_ADDRESS_SANITIZER
    {SCMP_SYS(clone), {IS(0, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED)}},
#endif
};

static int allow(scmp_filter_ctx filter, struct narrow_call row)
{
    unsigned count = 0;
    while (count < COUNT_OF(row.tests) && row.tests[count].op)
        count++;
    int result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, row.call, count, row.tests);
    if (result || row.call != SCMP_SYS(fcntl))
        return result;
    row.call = SCMP_SYS(fcntl64); /* its name on 32-bit machines */
    return allow(filter, row);
}

bool system_calls_restrict(struct error *error)
{
    scmp_filter_ctx filter = allocated(seccomp_init(SCMP_ACT_ERRNO(ENOSYS)));
    const struct narrow_call aborting = {SCMP_SYS(tgkill), {IS(0, (scmp_datum_t)getpid())}};
    int result = allow(filter, aborting);
    for (size_t i = 0; !result && i < COUNT_OF(free_calls); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, free_calls[i], 0);
    for (size_t i = 0; !result && i < COUNT_OF(narrow_calls); i++)
        result = allow(filter, narrow_calls[i]);
    for (size_t i = 0; !result && i < COUNT_OF(fatal_calls); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, fatal_calls[i], 0);
    if (!result)
        result = seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    if (!result)
        result = seccomp_load(filter);
    seccomp_release(filter);
    errno = -result;
    return !result || fail_errno(error, "cannot install a seccomp filter");
}
