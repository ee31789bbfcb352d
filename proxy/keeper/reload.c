/* Reads the policy again, one request at a time, in a child: a huge one must not hold up a leaf. */
#include "common/file.h"
#include "policy/preset.h"
#include "policy/review/diff.h"
#include "proxy/keeper/child.h"
#include "proxy/keeper/manager.h"
#include "proxy/keeper/state.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMPILE_SECONDS_MAX 25
#define COMPILE_NICENESS 5 /* requests come first, but a busy machine must still get it done */
#define DIFF_SIZE_MAX (256 * KIB)

static TAILQ_HEAD(, reload) queue = TAILQ_HEAD_INITIALIZER(queue);
static struct error last_failure; /* empty if the last one worked */

/* The first in the queue, while its child runs. */
static pid_t child;
static int image_fd = -1, diff_fd = -1;
static char *source;

/* Renumbers these descriptors to follow stderr, and closes all after them. */
static bool keep_only(int *fds, int count)
{
    const int first = STDERR_FILENO + 1;
    for (int i = 0; i < count; i++)
        fds[i] = fcntl(fds[i], F_DUPFD, first + count);
    for (int i = 0; i < count; i++) {
        fds[i] = dup2(fds[i], first + i);
        if (fds[i] < 0)
            return false;
    }
    closefrom(first + count);
    return true;
}

static void write_diff(int image, int fd)
{
    CLEANUP(policy_release_at) struct policy *fresh = policy_map(image, &(struct error){{0}});
    CLEANUP(json_decref_at) json_t *diff = fresh ? diff_briefly(keeper.policy, fresh) : NULL;
    if (diff)
        json_dumpfd(diff, fd, JSON_COMPACT);
}

static json_t *read_diff(void)
{
    SCOPED_BUFFER(text);
    return lseek(diff_fd, 0, SEEK_SET) == 0 &&
                   file_read_descriptor(diff_fd, "the diff", DIFF_SIZE_MAX, &text,
                                        &(struct error){{0}})
               ? json_loads(buffer_string(&text), 0, NULL)
               : NULL;
}

/*
 * Leaves in the first of `fds` the image and exits with 0, or the error's message and exits with 1.
 * The second is for the diff, and the others for the geo databases.
 */
static _Noreturn void run_compiler(int *fds, int count, bool wants_diff)
{
    struct error error;
    /* It has no use for the keys, and reads text that an agent may have written. */
    keyring_wipe(&keeper.home->keyring);
    rules_forget_secrets();
    keeper_forget();
    if (!keep_only(fds, count))
        _exit(2);
    alarm(COMPILE_SECONDS_MAX);
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + COMPILE_NICENESS);
    if (rules_compile(source, fds[0], &error)) {
        geography_read(fds + 2);
        if (wants_diff)
            write_diff(fds[0], fds[1]);
        _exit(0);
    }
    bool told =
        ftruncate(fds[0], 0) == 0 && pwrite(fds[0], error.message, strlen(error.message), 0) > 0;
    _exit(told ? 1 : 2);
}

static void finish(struct reload *reload, enum reload_result result)
{
    if (reload->is_watchers && result == RELOAD_FAILED &&
        strcmp(reload->failure.message, last_failure.message) == 0)
        result = RELOAD_UNAFFECTED;
    reload->result = result;
    TAILQ_REMOVE(&queue, reload, link);
    descriptor_close(&image_fd);
    descriptor_close(&diff_fd);
    string_free(&source);
    geography_discard();
    keeper_note_progress();
    if (keeper.ready && !keeper.stopping && TAILQ_EMPTY(&queue))
        manager_tell_ready();
    if (result == RELOAD_UNAFFECTED)
        return;

    metrics_count_reload(result == RELOAD_DONE);
    last_failure = result == RELOAD_FAILED ? reload->failure : (struct error){{0}};
    if (result == RELOAD_FAILED)
        report("the old policy stays in force: %s", reload->failure.message);
    else if (!keeper.settings->run) /* the terminal is its command's */
        report("reloaded %s (rules: %zu)", keeper.policy_source, policy_rule_count(keeper.policy));
    auditor_add_admin((struct admin_record){
        .action = "reload",
        .actor = reload->actor,
        .policy = policy_digest(keeper.policy),
        .failure = reload_failure(),
    });
}

static bool is_affected_by(const struct revision *revision)
{
    CLEANUP(string_free) char *root = preset_find(slice_of(source)) ? NULL : realpath(source, NULL);
    return policy_reads_file(keeper.policy, revision->file) ||
           (root && strcmp(root, revision->file) == 0);
}

static bool start_child(struct reload *reload)
{
    struct error *error = &reload->failure;
    SCOPED_BUFFER(fds);
    image_fd = rules_new_image(error);
    diff_fd = rules_new_image(error);
    BUFFER_PUSH(&fds, image_fd);
    BUFFER_PUSH(&fds, diff_fd);
    /* An edit brings no other change with it, so it leaves the databases as they are. */
    bool is_edit = reload->revision || reload->is_watchers;
    if (image_fd < 0 || diff_fd < 0 || (!is_edit && !geography_prepare(&fds, error)))
        return false;
    pid_t pid = fork();
    if (pid == 0)
        run_compiler(BUFFER_ITEMS(&fds, int), (int)BUFFER_COUNT(&fds, int), reload->wants_diff);
    child = LARGER(pid, 0);
    return child || fail_errno(error, "cannot start a process to read the policy");
}

static void start_next(void)
{
    for (struct reload *reload; !child && (reload = TAILQ_FIRST(&queue));) {
        /* A home that gains a policy file uses it. One that loses it does not fall back. */
        source = preset_find(slice_of(keeper.policy_source))
                     ? home_policy_source(keeper.home, keeper.settings->policy)
                     : slice_to_string(slice_of(keeper.policy_source));
        if (reload->revision && !is_affected_by(reload->revision))
            finish(reload, RELOAD_UNAFFECTED);
        else if (!start_child(reload))
            finish(reload, RELOAD_FAILED);
    }
}

void reload_start(struct reload *reload)
{
    if (keeper.ready && !keeper.stopping)
        manager_tell_reloading();
    network_refresh();
    reload->result = RELOAD_PENDING;
    TAILQ_INSERT_TAIL(&queue, reload, link);
    start_next();
}

void reload_on_signal(uid_t actor)
{
    /* One may be running, and have missed the latest edit. One more that waits is enough. */
    static struct reload slots[2];
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        if (slots[i].result != RELOAD_PENDING) {
            slots[i].actor = actor;
            reload_start(&slots[i]);
            return;
        }
    }
}

static bool take_image(struct reload *reload, int status)
{
    struct error *error = &reload->failure;
    if (status != 0) {
        *error = (struct error){{0}};
        if (!WIFEXITED(status) || WEXITSTATUS(status) != 1 ||
            pread(image_fd, error->message, sizeof error->message - 1, 0) <= 0)
            error_set(error, "reading %s did not finish", source);
        return false;
    }
    /* A damaged store or CA must not keep a narrower policy out. It shows in the status. */
    rules_reload_secrets(reload->actor, error);
    signer_reload(reload->actor, error);
    if (!rules_put_in_force(&image_fd, &source, reload->revision, error))
        return false;
    reload->diff = read_diff();
    return true;
}

void reload_reap(void)
{
    int status;
    if (!child_has_ended(child, &status))
        return;
    child = 0;
    struct reload *reload = TAILQ_FIRST(&queue);
    if (reload->is_watchers && status == 0 && !watcher_wants(image_fd))
        finish(reload, RELOAD_UNAFFECTED);
    else
        finish(reload, take_image(reload, status) ? RELOAD_DONE : RELOAD_FAILED);
    start_next();
}

const char *reload_failure(void)
{
    return last_failure.message[0] ? last_failure.message : NULL;
}

void reload_stop(void)
{
    child_kill_and_reap(child);
}
