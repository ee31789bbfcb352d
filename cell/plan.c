#include "cell/plan.h"

#include "cell/network.h"
#include "certs/roots.h"
#include "common/file.h"
#include "policy/revision.h"

#include <glob.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#define SPARE_HOME "/home/sandbox"
#define SOCKET_LIST "/proc/net/unix"
#define PROJECT_DIGEST_LENGTH 16
#define SOCKET_LIST_MAX (64 * MIB)

/* Not all of /var, which holds sockets, mail and the data of services. */
static const char *const system_paths[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/sys",
    "/snap",
    "/nix/store",
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew",
    "/var/lib/dpkg",
    "/var/lib/apt",
    "/var/lib/rpm",
    "/var/lib/ca-certificates",
    "/var/cache/fontconfig",
};

static const char *const private_paths[] = {"/proc",    "/dev", "/tmp",
                                            "/var/tmp", "/run", CELL_DIRECTORY};

/* Only root could read these, but root may be who runs the command. */
static const char *const system_secrets[] = {
    "/etc/shadow*",     "/etc/gshadow*",       "/etc/ssh/ssh_host_*_key",
    "/etc/ssl/private", "/etc/apt/auth.conf*", "/etc/credstore*",
};

static void add_system(struct view *view)
{
    for (size_t i = 0; i < COUNT_OF(system_paths); i++) {
        CLEANUP(trail_free) struct trail trail;
        if (!trail_follow(&trail, system_paths[i], &(struct error){{0}}))
            continue;
        if (!view_covering(view, trail.real))
            view_add(view, SIGHT_SYSTEM, trail.real, NULL, "the system");
        STEPS_FOREACH(step, &trail)
            if (step->target && !view_covering(view, step->path))
                view_add(view, SIGHT_SYSTEM_LINK, step->path, step->target, "as on the host");
    }
    for (size_t i = 0; i < COUNT_OF(private_paths); i++)
        view_add(view, SIGHT_PRIVATE, private_paths[i], NULL, "its own, for this run");
    view_add(view, SIGHT_SYSTEM_LINK, "/var/run", "../run", "as on the host");
}

static bool contains_home(const char *real)
{
    const struct passwd *user = getpwuid(getuid());
    const char *homes[] = {getenv("HOME"), user ? user->pw_dir : NULL};
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        CLEANUP(string_free) char *home = homes[i] ? realpath(homes[i], NULL) : NULL;
        if (home && path_is_within(home, real))
            return true;
    }
    return false;
}

bool is_never_shown(const char *real)
{
    return path_is_within(real, "/proc") || path_is_within(real, CELL_DIRECTORY) ||
           path_is_within(CELL_DIRECTORY, real) || strcmp(real, "/dev") == 0;
}

static bool check_showable(const struct home *home, const char *real, struct error *error)
{
    CLEANUP(string_free)
    char *own = realpath(home->directory, NULL), *key = realpath(home->master_key_file, NULL);
    if (contains_home(real))
        return fail(error,
                    "%s is your home or contains it, and the command must not see all of that",
                    real);
    struct stat status;
    if (is_never_shown(real) ||
        (stat(real, &status) == 0 && (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))))
        return fail(error, "%s would show the host's processes, devices or sockets", real);
    if ((own && path_is_within(real, own)) || (key && strcmp(real, key) == 0))
        return fail(error, "%s is eclusa's own, and is never shown", real);
    return true;
}

/* A name that a person can find, and a digest that keeps two projects of one name apart. */
static char *project_home(const struct home *home, const char *directory)
{
    struct slice name = slice_first(slice_of(basename(directory)), IDENTIFIER_MAX);
    return string_format("%s/" PROJECTS_DIRECTORY "/%.*s-%.*s", home->directory, SLICE_ARGS(name),
                         PROJECT_DIGEST_LENGTH, digest_of(slice_of(directory)).text);
}

/* It stands where the real one does, so that the paths of tools and their settings still hold. */
static void add_home(struct view *view, const struct home *home)
{
    const char *named = getenv("HOME");
    CLEANUP(trail_free) struct trail trail = {0};
    bool usable = named && named[0] == '/' && trail_follow(&trail, named, &(struct error){{0}}) &&
                  !is_never_shown(trail.real) && !path_is_within(trail.real, "/dev") &&
                  !view_find(view, trail.real);
    view->home = string_format("%s", usable ? trail.real : SPARE_HOME);
    CLEANUP(string_free) char *source = project_home(home, view->directory);
    view_add(view, SIGHT_HOME, view->home, source, "a home of its own, kept for this project");
    if (usable)
        view_add_links(view, &trail);
}

static bool add_directory(struct view *view, const struct home *home, struct error *error)
{
    view->directory = getcwd(NULL, 0);
    if (!view->directory)
        return fail_errno(error, "cannot find the working directory");
    const struct sight *there = view_find(view, view->directory);
    if (there && there->kind == SIGHT_SYSTEM)
        return fail(error, "the working directory is the system's %s; go to a project's own",
                    view->directory);
    if (!check_showable(home, view->directory, error))
        return fail_within(error, "go to a project's own directory");
    view_add(view, SIGHT_WRITABLE, view->directory, NULL, "the working directory");
    return true;
}

static bool add_chosen(struct view *view, const struct home *home, const char *path,
                       enum sight_kind kind, struct error *error)
{
    CLEANUP(trail_free) struct trail trail;
    if (!trail_follow(&trail, path, error) || !check_showable(home, trail.real, error))
        return false;
    const char *link = view_doubtful_link(view, &trail);
    if (link)
        return fail(
            error,
            "%s is a symbolic link that a command could have made; if you mean %s, name that", link,
            trail.real);
    if (kind == SIGHT_READ_ONLY && view_can_change(view, trail.real))
        kind = SIGHT_LOCKED;
    view_add(view, kind, trail.real, NULL, kind == SIGHT_WRITABLE ? "--write" : "--read")->chosen =
        true;
    view_add_links(view, &trail);
    return true;
}

/* Each --write is gone through twice, since it may pass through a link that is in a later one. */
static bool add_all_chosen(struct view *view, const struct wishes *wishes, struct error *error)
{
    for (size_t i = 0; i < 2 * wishes->write.count; i++)
        if (!add_chosen(view, wishes->home, wishes->write.items[i % wishes->write.count],
                        SIGHT_WRITABLE, error))
            return fail_within(error, "--write");
    for (size_t i = 0; i < wishes->read.count; i++)
        if (!add_chosen(view, wishes->home, wishes->read.items[i], SIGHT_READ_ONLY, error))
            return fail_within(error, "--read");
    return true;
}

static void survey_all(struct view *view, const struct wishes *wishes)
{
    plan_survey(view, view->directory);
    for (size_t i = 0; i < wishes->write.count + wishes->read.count; i++) {
        const char *path = i < wishes->write.count ? wishes->write.items[i]
                                                   : wishes->read.items[i - wishes->write.count];
        CLEANUP(string_free) char *real = realpath(path, NULL);
        if (real && !path_is_within(real, view->directory))
            plan_survey(view, real);
    }
}

void plan_hide_matches(struct view *view, const char *directory, const char *pattern,
                       const char *why)
{
    SCOPED_BUFFER(escaped);
    for (const char *c = directory; *c; c++)
        buffer_printf(&escaped, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    buffer_add_string(&escaped, pattern);

    glob_t found = {0};
    if (glob(buffer_string(&escaped), GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (access(found.gl_pathv[i], R_OK) == 0)
                view_guard(view, SIGHT_HIDDEN, found.gl_pathv[i], why, false);
    globfree(&found);
}

/* A socket can be connected to even through a read-only mount. */
static bool hide_listening_sockets(struct view *view, struct error *error)
{
    SCOPED_BUFFER(list);
    if (!file_read(SOCKET_LIST, SOCKET_LIST_MAX, &list, error))
        return fail_within(error, "cannot hide the host's sockets");
    for (struct slice rest = buffer_slice(&list), line; slice_next(&rest, '\n', &line);) {
        size_t slash = slice_find(line, '/');
        CLEANUP(string_free) char *path = slice_to_string(slice_after(line, slash));
        struct stat status;
        if (*path && slash && line.data[slash - 1] == ' ' && view_shows(view, path) &&
            lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
            view_guard(view, SIGHT_HIDDEN, path, "a socket of the host's", false);
    }
    return true;
}

static void add_settings(struct view *view, const struct wishes *wishes)
{
    CLEANUP(string_free) char *bundle = home_file(wishes->home, CA_BUNDLE_FILE);
    CLEANUP(string_free) char *keystore = home_file(wishes->home, CA_JAVA_FILE);
    CLEANUP(string_free)
    char *roots = system_roots_file() ? realpath(system_roots_file(), NULL) : NULL;
    view_add(view, SIGHT_COPY, CELL_BUNDLE, bundle, "eclusa's CA and the system's roots");
    view_add(view, SIGHT_COPY, CELL_KEYSTORE, keystore, "the same, for Java");
    if (roots && view_shows(view, roots))
        view_add(view, SIGHT_COPY, roots, bundle, "eclusa's CA and the system's roots");

    /* The host's would lead past the stub DNS, or add search domains that it would answer for. */
    struct utsname machine = {0};
    uname(&machine);
    CLEANUP(string_free)
    char *hosts =
        string_format("127.0.0.1 localhost %s\n::1 localhost ip6-localhost\n", machine.nodename);
    if (file_exists("/etc/hosts"))
        view_add(view, SIGHT_TEXT, "/etc/hosts", hosts, "only its own names");
    if (file_exists("/etc/resolv.conf"))
        view_add(view, SIGHT_TEXT, "/etc/resolv.conf", "nameserver " CELL_ADDRESS "\nsearch .\n",
                 "eclusa's stub DNS");
}

static bool hide_chosen(struct view *view, const char *path, struct error *error)
{
    CLEANUP(string_free) char *real = realpath(path, NULL);
    if (real && (path_is_within(real, "/proc") || path_is_within(real, "/dev")) &&
        !view_shows(view, real))
        return fail(error, "--hide: %s is the sandbox's own, not the host's", real);
    return view_guard(view, SIGHT_HIDDEN, path, "--hide", true) ||
           fail_errno(error, "--hide: cannot find %s", path);
}

bool plan_view(struct view *view, const struct wishes *wishes, struct error *error)
{
    add_system(view);
    if (!add_directory(view, wishes->home, error))
        return false;
    add_home(view, wishes->home);
    if (!add_all_chosen(view, wishes, error))
        return false;
    plan_tools(view);
    add_settings(view, wishes);

    survey_all(view, wishes);
    plan_outer_git_config(view);
    if (view->unread)
        return fail(error,
                    "cannot guard what %s includes: git's configuration is too large, or its "
                    "includes are too many or go round in a circle; shorten it",
                    view->unread);
    if (!hide_listening_sockets(view, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(system_secrets); i++)
        plan_hide_matches(view, "", system_secrets[i], "the system's own secrets");
    if (!plan_own_files(view, wishes, error))
        return false;
    for (size_t i = 0; i < wishes->hide.count; i++)
        if (!hide_chosen(view, wishes->hide.items[i], error))
            return false;

    view_finish(view);
    return view_shows(view, view->directory) ||
           fail(error, "the working directory %s would be hidden", view->directory);
}
