#include "proxy/worker/confine.h"

#include "proxy/worker/system_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Landlock's later additions, and the versions that bring them, are spelt out for older headers. */
#define FIRST_FILE_RIGHTS ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)
#define TRUNCATION (1 << 14)
#define TRUNCATION_SINCE 3
#define SIGNALS_AND_ABSTRACT_SOCKETS 3
#define SCOPES_SINCE 6

static long landlock_version(void)
{
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

bool confine_has_landlock(void)
{
    return landlock_version() > 0;
}

/* Only a kernel that would take a filter goes as far as to look for it. */
bool confine_has_seccomp(void)
{
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL, 0, 0) != 0 && errno == EFAULT;
}

/* The service's own filter forbids capset, and leaves nothing for it to drop. */
bool confine_privileges(struct error *error)
{
    struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {{0}},
                                  none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && syscall(SYS_capget, &self, held) == 0 &&
            (!(held[0].permitted | held[1].permitted) || syscall(SYS_capset, &self, none) == 0)) ||
           fail_errno(error, "cannot give up privileges");
}

/* ASan reads /proc to find leaks, and the program to name the functions in a report. */
static void admit_instruments(__attribute__((unused)) int ruleset)
{
#ifdef HAS_ADDRESS_SANITIZER
    static const struct {
        const char *path;
        uint64_t rights;
    } needs[] = {
        {"/proc", LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR},
        {"/proc/self/exe", LANDLOCK_ACCESS_FS_READ_FILE},
    };
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        CLEANUP(descriptor_close) int fd = open(needs[i].path, O_PATH | O_CLOEXEC);
        syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH,
                &(struct landlock_path_beneath_attr){needs[i].rights, fd}, 0);
    }
#endif
}

/* A set with no rules allows no file. What is open stays so, and a memfd can be opened again. */
static bool give_up_files(long version, struct error *error)
{
    const struct {
        uint64_t files, network, scoped;
    } handled = {
        .files = FIRST_FILE_RIGHTS | (version >= TRUNCATION_SINCE ? TRUNCATION : 0),
        .scoped = version >= SCOPES_SINCE ? SIGNALS_AND_ABSTRACT_SOCKETS : 0,
    };
    CLEANUP(descriptor_close)
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset >= 0)
        admit_instruments(ruleset);
    return (ruleset >= 0 && syscall(SYS_landlock_restrict_self, ruleset, 0) == 0) ||
           fail_errno(error, "cannot apply Landlock");
}

bool confine(struct error *error)
{
    long landlock = landlock_version();
    return confine_privileges(error) && (landlock <= 0 || give_up_files(landlock, error)) &&
           (!confine_has_seccomp() || system_calls_restrict(error));
}
