/*
 * `serve --watch`: reloads when a file of the policy has changed, and has then been left alone.
 *
 * It polls the files by the names that the policy gives them, so a rename, a moved link anywhere in
 * a path and a network file system are all the same to it. The start of a file can be a valid
 * policy that lacks its denials, so what was read counts only if no file changed around the
 * reading.
 */
#include "policy/image.h"
#include "policy/preset.h"
#include "proxy/keeper/state.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define SETTLE_TIME (SECOND / 2)

/* A policy that does not load may name files that are not known here, so it is just tried again. */
#define RETRY_TIME (2 * SECOND)

static struct buffer paths;    /* with a NUL after each */
static struct digest followed; /* the policy that was in force at the last poll */
static struct digest seen;     /* the files' stamp at the last poll */
static struct digest tried;    /* and when they were last read */
static int64_t retry_at;
static struct error delay; /* why a change has to wait; empty if none does */
static struct reload reload;
static struct timer timer;

#define PATHS_FOREACH(path) \
    for (struct slice rest = buffer_slice(&paths), path; slice_cut(rest, '\0', &(path), &rest);)

static void follow(const struct policy *policy)
{
    const struct source_file *files = POLICY_TABLE(policy, TABLE_FILES, struct source_file);
    size_t count = POLICY_ROWS(policy, TABLE_FILES, struct source_file);
    buffer_free(&paths);
    for (size_t i = 0; i < count; i++)
        buffer_printf(&paths, "%.*s%c", SLICE_ARGS(policy_text(policy, files[i].named)), '\0');
    if (!count) { /* it is the built-in one, until the home gains a file */
        CLEANUP(string_free) char *own = home_file(keeper.home, POLICY_FILE);
        buffer_printf(&paths, "%s%c", own, '\0');
    }
}

/* Differs after any of the files is written, replaced, made or removed. */
static struct digest stamp(void)
{
    SCOPED_BUFFER(facts);
    PATHS_FOREACH(path) {
        struct stat status;
        buffer_add(&facts, path);
        if (stat(path.data, &status) != 0)
            continue;
        BUFFER_PUSH(&facts, status.st_dev);
        BUFFER_PUSH(&facts, status.st_ino);
        BUFFER_PUSH(&facts, status.st_size);
        BUFFER_PUSH(&facts, status.st_ctim);
    }
    return digest_of(buffer_slice(&facts));
}

static bool same(struct digest a, struct digest b)
{
    return strcmp(a.text, b.text) == 0;
}

/*
 * The kernel refuses a read lease on a file that is open for writing, but tells only its owner.
 * A writer who comes while we hold it raises a signal, so we choose one that is ignored.
 */
static bool has_writer(const char *path)
{
    CLEANUP(descriptor_close) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct statfs system;
    /* These refuse a lease whenever their server has not delegated the file. */
    if (fd < 0 || fstatfs(fd, &system) != 0 || system.f_type == NFS_SUPER_MAGIC ||
        system.f_type == SMB2_SUPER_MAGIC || system.f_type == CIFS_SUPER_MAGIC)
        return false;
    return fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) != 0 &&
           errno == EAGAIN;
}

static bool check_closed(struct error *error)
{
    PATHS_FOREACH(path)
        if (has_writer(path.data))
            return fail(error, "%s is still being written; the old policy stays until it is closed",
                        path.data);
    return true;
}

static void look(struct task *task)
{
    (void)task;
    timer_set_in(&timer, SETTLE_TIME);
    if (reload.result == RELOAD_PENDING || keeper.stopping) {
        retry_at = clock_steady() + RETRY_TIME;
        return;
    }
    if (!same(followed, keeper.policy->header->digest))
        follow(keeper.policy);
    followed = keeper.policy->header->digest;

    struct digest before = seen;
    seen = stamp();
    delay.message[0] = '\0';
    bool is_due = !same(seen, tried) || (reload_failure() && clock_steady() >= retry_at);
    if (!is_due || !check_closed(&delay) || !same(seen, before))
        return;
    tried = seen;
    retry_at = clock_steady() + RETRY_TIME;
    reload = (struct reload){.actor = getuid(), .is_watchers = true};
    reload_start(&reload);
}

bool watcher_start(struct error *error)
{
    static struct task task = {.run = look};
    if (!keeper.settings->watch || keeper.settings->run)
        return true;
    const char *named = home_named_policy(keeper.settings->policy);
    struct stat status;
    if (named &&
        (preset_find(slice_of(named)) || (stat(named, &status) == 0 && !S_ISREG(status.st_mode))))
        return fail(error, "--watch needs a policy in a plain file, which %s is not", named);
    timer_init(&timer, &task);
    task_post(&task);
    return true;
}

bool watcher_wants(int image)
{
    CLEANUP(policy_release_at) struct policy *fresh = policy_map(image, &(struct error){{0}});
    if (!fresh)
        return true; /* so that the reload fails, and says why */
    follow(fresh);
    if (same(stamp(), tried))
        return reload_failure() || !same(fresh->header->digest, keeper.policy->header->digest);
    tried = (struct digest){{0}};
    return false;
}

void watcher_describe(json_t *warnings)
{
    if (delay.message[0])
        status_remark(warnings, "%s", delay.message);
}
