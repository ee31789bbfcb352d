#include "cli/system_service.h"

#include "cell/trail.h"
#include "cli/passphrase.h"
#include "cli/policy.h"
#include "cli/user.h"
#include "common/file.h"
#include "common/log_files.h"
#include "policy/preset.h"
#include "policy/yaml.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINKS_MAX 40 /* as in the kernel */

static uid_t service_uid;
static gid_t service_gid;
static bool is_chosen, has_entered;

static bool is_installed(void)
{
    bool has_files = file_exists(SERVICE_CONFIG_FILE) || file_exists(SERVICE_KEY_FILE);
    const struct passwd *user = has_files ? getpwnam(SERVICE_USER) : NULL;
    if (user) {
        service_uid = user->pw_uid;
        service_gid = user->pw_gid;
    }
    return user;
}

/* Root of a user namespace is an ordinary user here, and does not own the system. */
static bool is_root(void)
{
    struct stat status;
    return geteuid() == 0 && stat("/etc", &status) == 0 && status.st_uid == 0;
}

static bool is_services_home(const char *directory)
{
    struct stat named, own;
    return strcmp(directory, SERVICE_HOME) == 0 ||
           (stat(directory, &named) == 0 && stat(SERVICE_HOME, &own) == 0 &&
            is_same_file(&named, &own));
}

static const char *named_home(const char *directory)
{
    const char *named = directory ? directory : getenv("ECLUSA_HOME");
    return named && *named ? named : NULL;
}

bool system_service_is_meant(const char *directory)
{
    const char *named = named_home(directory);
    return is_installed() && is_root() && (!named || is_services_home(named));
}

bool system_service_is_chosen(void)
{
    return is_chosen;
}

static bool is_writable_by_service(const struct stat *status)
{
    mode_t bits = S_IWOTH | (status->st_gid == service_gid ? S_IWGRP : 0);
    bool holds_data =
        S_ISREG(status->st_mode) || (S_ISDIR(status->st_mode) && !(status->st_mode & S_ISVTX));
    return holds_data && (status->st_mode & bits);
}

/* Whether the service's user could change what is at the path, or any name on the way to it. */
static bool is_in_reach(const char *path, unsigned *links_left)
{
    CLEANUP(string_free) char *parent = path_parent(path);
    struct stat status;
    if (strcmp(parent, path) != 0 && is_in_reach(parent, links_left))
        return true;
    if (lstat(path, &status) != 0)
        return false;
    if (status.st_uid == service_uid)
        return true;
    if (!S_ISLNK(status.st_mode))
        return is_writable_by_service(&status);

    char target[PATH_MAX] = "";
    if (!*links_left || readlink(path, target, sizeof target - 1) < 0)
        return true;
    --*links_left;
    CLEANUP(string_free) char *next = path_beside(path, target);
    return is_in_reach(next, links_left);
}

static bool can_be_steered(const char *path)
{
    CLEANUP(string_free) char *whole = path_absolute(path);
    return is_in_reach(whole, &(unsigned){LINKS_MAX});
}

const char *system_service_config(const char *directory)
{
    return system_service_is_meant(directory) && !can_be_steered(SERVICE_CONFIG_FILE)
               ? SERVICE_CONFIG_FILE
               : NULL;
}

static bool check_is_roots(const char *path, struct error *error)
{
    if (!file_exists(path))
        return fail(error,
                    "the service is installed, and %s is missing; restore it, or name another home "
                    "with --home",
                    path);
    return !can_be_steered(path) ||
           fail(error,
                "the user " SERVICE_USER " can change %s, so root does not read it; run: chown -R "
                "root:root " SERVICE_DIRECTORY " && chmod -R go-w " SERVICE_DIRECTORY,
                path);
}

static bool become_user(struct error *error)
{
    has_entered = user_become(SERVICE_USER, service_uid, service_gid, error);
    return has_entered;
}

/* A command that needs no key, such as `status`, still works when there is none. */
bool system_service_enter_with(struct home *home, struct master_key *master, struct error *error)
{
    struct error trouble;
    bool has_key = check_is_roots(master->path, &trouble) && master_key_open(master, &trouble);
    if (!become_user(error))
        return false;
    if (!has_key || !keyring_open(&home->keyring, home->directory, master, &trouble))
        home->lockout = string_format("%s", trouble.message);
    return true;
}

bool system_service_enter(struct home *home, struct error *error)
{
    CLEANUP(master_key_close)
    struct master_key master = master_key_at(SERVICE_KEY_FILE, home->passphrase);
    if (!is_chosen || has_entered)
        return true;
    if (!system_service_enter_with(home, &master, error))
        return false;
    home_warn_if_behind(home);
    return true;
}

/* Leaves `*value` alone if the key is absent. A list of one is that one, as it is for `serve`. */
static bool read_setting(const struct node *root, const char *key, const char *what,
                         struct slice *value, struct error *error)
{
    const struct node *node = node_find(root, key);
    if (!node)
        return true;
    node = node_length(node) == 1 ? node_item(node, 0) : node;
    if (!node_expect_text(node, what, error))
        return false;
    *value = node->text;
    return true;
}

static char *resolve_setting(struct slice value, bool is_path)
{
    return is_path ? path_beside(SERVICE_CONFIG_FILE, value.data) : slice_to_string(value);
}

/* The rest of the file is for `serve` to judge: a slip there must not hold up a rotation. */
static bool adopt_settings(struct home *home, struct error *error)
{
    SCOPED_BUFFER(text);
    CLEANUP(document_free) struct document document = {0};
    if (!check_is_roots(SERVICE_CONFIG_FILE, error) ||
        !file_read(SERVICE_CONFIG_FILE, CONFIG_FILE_MAX, &text, error) ||
        !document_parse(&document, SERVICE_CONFIG_FILE, buffer_slice(&text), error))
        return false;
    const struct node *root = document.root;
    unsetenv("ECLUSA_POLICY");
    if (root->kind != NODE_MAPPING)
        return true;
    if (node_find(root, "home") || node_find(root, "key-file"))
        return fail(error, "the service's home and key are fixed; take \"home\" and "
                           "\"key-file\" out of " SERVICE_CONFIG_FILE);

    struct slice policy = {0}, log = {0};
    if (!read_setting(root, "policy", "a file or a preset", &policy, error) ||
        !read_setting(root, "audit", "a file", &log, error))
        return false;
    if (log.data)
        home->servers_log = resolve_setting(log, !slice_is(log, AUDIT_TO_STDOUT));
    if (!policy.data)
        return true;
    CLEANUP(string_free) char *source = resolve_setting(policy, !preset_find(policy));
    return setenv("ECLUSA_POLICY", source, 1) == 0 ||
           fail_errno(error, "cannot name the service's policy");
}

/* Root stays root only for files that the service's user has no say in. */
static bool may_stay_root(const struct invocation *invocation, const struct command *command)
{
    bool are_hosts = command->operands && strstr(command->operands, "HOST");
    for (size_t i = 0; !are_hosts && i < invocation->operand_count; i++)
        if (can_be_steered(invocation->operands[i]))
            return false;
    if (command->as_root != POLICY_AS_ROOT)
        return command->as_root == BEGINS_AS_ROOT;
    const char *policy = home_named_policy(policy_given);
    return policy && !can_be_steered(policy);
}

static bool choose(struct invocation *invocation, const struct command *command,
                   const char *key_file)
{
    struct home *home = &invocation->home;
    struct error *error = &invocation->error;
    if (command->as_root == NEEDS_OTHER_HOME)
        return fail(error, "root's commands act on the service, and a run cannot share its home; "
                           "run it without sudo, or name a home for it with --home");
    if (key_file && strcmp(key_file, SERVICE_KEY_FILE) != 0)
        return fail(error, "the service's key is " SERVICE_KEY_FILE "; leave out --key-file, or "
                           "name another home with --home");
    if (command->user && *command->user && strcmp(*command->user, SERVICE_USER) != 0)
        return fail(error, "the service's user is " SERVICE_USER "; leave out --user, or name "
                           "another home with --home");
    if (!adopt_settings(home, error) ||
        (file_exists(SERVICE_KEY_FILE) && !check_is_roots(SERVICE_KEY_FILE, error)))
        return false;

    uint64_t uid;
    const char *sudoer = getenv("SUDO_UID");
    if (sudoer && slice_to_number(slice_of(sudoer), UINT32_MAX, &uid))
        invocation->actor = (uid_t)uid;
    home->actor = &invocation->actor;
    is_chosen = true;
    return may_stay_root(invocation, command) || system_service_enter(home, error);
}

/* Whoever meant the service must not miss it in silence. */
static bool check_other_home(const struct home *home, const struct command *command,
                             const char *directory, struct error *error)
{
    if (is_services_home(home->directory))
        return geteuid() == service_uid || access(SERVICE_HOME, W_OK) == 0 ||
               fail(error, SERVICE_HOME " is the service's home; run this with sudo");
    if (geteuid() == service_uid)
        return fail(error, "the user " SERVICE_USER " has no home but " SERVICE_HOME
                           "; run this as root, which also finds the key");
    if (is_root() && !directory && getenv("SUDO_UID"))
        return fail(error, "ECLUSA_HOME came through sudo, and is not the service's home; unset it "
                           "to act on the service, or name that home with --home");
    if (!directory && command->as_root != NEEDS_OTHER_HOME && !policy_given)
        report("this is for %s, not the system's service; for that, %s", home->directory,
               is_root() ? "unset ECLUSA_HOME" : "use sudo");
    return true;
}

bool system_service_locate(struct invocation *invocation, const struct command *command,
                           const char *directory, const char *key_file)
{
    struct home *home = &invocation->home;
    struct error *error = &invocation->error;
    bool is_meant = system_service_is_meant(directory);
    if (!home_locate(home, is_meant ? SERVICE_HOME : directory,
                     is_meant ? SERVICE_KEY_FILE : key_file, error))
        return false;
    home->passphrase = passphrase_source_of(&usual_passphrase, home, home->master_key_file);
    return is_meant ? choose(invocation, command, key_file)
                    : !is_installed() || check_other_home(home, command, directory, error);
}

bool system_service_check_visible(const char *path, struct error *error)
{
    /* By the unit's ProtectHome and PrivateTmp. */
    static const char *const hidden[] = {"/home", "/root", "/run/user", "/tmp", "/var/tmp"};
    CLEANUP(string_free) char *real = realpath(path, NULL);
    for (size_t i = 0; is_chosen && i < COUNT_OF(hidden); i++)
        if (path_is_within(path, hidden[i]) || (real && path_is_within(real, hidden[i])))
            return fail(error,
                        "the service cannot see %s, so it would never get a new value from %s; "
                        "keep that elsewhere, such as in /etc or /srv",
                        hidden[i], path);
    return true;
}

void system_service_explain(const struct error *error)
{
    if (has_entered && strstr(error->message, strerror(EACCES)))
        report("this part of a command runs as the user " SERVICE_USER ", not as root");
}
