#include "cell/filter.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ANY (-1)
#define LANDLOCK_SCOPE_SIGNAL 2

static const struct ban {
    int call, argument;
    uint32_t value;
    int answer;
} bans[] = {
    /* These would type into the user's shell, or change how its terminal is read. */
    {SCMP_SYS(ioctl), 1, TIOCSTI, EPERM},
    {SCMP_SYS(ioctl), 1, TIOCLINUX, EPERM},
    {SCMP_SYS(ioctl), 1, TIOCSETD, EPERM},

    /* The session's keyring is inherited. */
    {SCMP_SYS(keyctl), ANY, 0, ENOSYS},
    {SCMP_SYS(add_key), ANY, 0, ENOSYS},
    {SCMP_SYS(request_key), ANY, 0, ENOSYS},

    /* A virtual machine's sockets reach its host from any namespace, and a ring could make one. */
    {SCMP_SYS(socket), 0, AF_VSOCK, EAFNOSUPPORT},
    {SCMP_SYS(io_uring_setup), ANY, 0, ENOSYS},
};

/* The kernel reads only an argument's low half, so only that is compared. */
static int add_ban(scmp_filter_ctx filter, const struct ban *ban)
{
    struct scmp_arg_cmp test = {(unsigned)ban->argument, SCMP_CMP_MASKED_EQ, UINT32_MAX,
                                ban->value};
    return seccomp_rule_add_array(filter, SCMP_ACT_ERRNO((uint32_t)ban->answer), ban->call,
                                  ban->argument != ANY, &test);
}

/*
 * In a pipeline or a script the command shares a process group with the host's, which kill(0) would
 * reach. Linux 6.12 can forbid that. Its structure is spelt out for older headers.
 */
static void confine_signals(void)
{
    const struct {
        uint64_t files, network, scoped;
    } rules = {.scoped = LANDLOCK_SCOPE_SIGNAL};
    CLEANUP(descriptor_close)
    int fd = (int)syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0);
    if (fd >= 0)
        syscall(SYS_landlock_restrict_self, fd, 0);
}

bool filter_install(struct error *error)
{
    scmp_filter_ctx filter = allocated(seccomp_init(SCMP_ACT_ALLOW));
    int result = 0;
    if (seccomp_arch_native() == SCMP_ARCH_X86_64)
        result = seccomp_arch_add(filter, SCMP_ARCH_X86);
    if (seccomp_arch_native() == SCMP_ARCH_AARCH64)
        result = seccomp_arch_add(filter, SCMP_ARCH_ARM);
    for (size_t i = 0; !result && i < COUNT_OF(bans); i++)
        result = add_ban(filter, &bans[i]);
    if (!result)
        result = seccomp_load(filter);
    seccomp_release(filter);
    confine_signals();
    errno = -result;
    return !result || fail_errno(error, "cannot install a seccomp filter");
}
