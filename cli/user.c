#include "cli/user.h"

#include "proxy/worker/confine.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static const char *chosen_name;
static uid_t chosen_uid;
static gid_t chosen_gid;

/* A change of user lets the system decide afresh whether the process can be dumped. */
bool user_become(const char *name, uid_t uid, gid_t gid, struct error *error)
{
    if (initgroups(name, gid) != 0 || setresgid(gid, gid, gid) != 0 ||
        setresuid(uid, uid, uid) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0)
        return fail_errno(error, "cannot become the user %s", name);
    return confine_privileges(error);
}

bool user_choose(const char *name, struct error *error)
{
    const struct passwd *user = getpwnam(name);
    if (!user)
        return fail(error, "--user: there is no user \"%s\"; make one with `useradd --system`",
                    name);
    chosen_name = name;
    chosen_uid = user->pw_uid;
    chosen_gid = user->pw_gid;
    if (geteuid() == chosen_uid)
        return true;
    if (geteuid() != 0)
        return fail(error, "only root can become %s; start it as root, or leave out --user", name);
    return (setenv("HOME", user->pw_dir, 1) == 0 && setenv("USER", name, 1) == 0 &&
            setenv("LOGNAME", name, 1) == 0 && unsetenv("XDG_STATE_HOME") == 0 &&
            unsetenv("XDG_CONFIG_HOME") == 0) ||
           fail_errno(error, "cannot take the variables of %s", name);
}

bool user_become_chosen(struct error *error)
{
    return geteuid() == chosen_uid || user_become(chosen_name, chosen_uid, chosen_gid, error);
}
