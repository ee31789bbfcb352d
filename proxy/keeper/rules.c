/* Loads the policy and the store, and gives the workers the policy and the secrets it names. */
#include "common/file.h"
#include "policy/image.h"
#include "policy/preset.h"
#include "proxy/keeper/approvals.h"
#include "proxy/keeper/archive.h"
#include "proxy/keeper/state.h"
#include "secrets/store.h"

#include <fcntl.h>
#include <sys/mman.h>

#define RETIREMENT (5 * SECOND)

/* What the workers have been given. */
static struct secrets shared;
static struct error store_failure; /* of the last reading; empty if it worked */

static void send_secret(struct channel *worker, const struct secret *secret)
{
    SECRET_BUFFER(record);
    secret_export(secret, &record);
    crew_tell(worker, TELL_SECRET, buffer_slice(&record));
}

/*
 * Gives the workers the policy, if it is new, and the secrets that it names. A secret arrives
 * before the rule that needs it and leaves after, so that no request falls between the two.
 */
static void publish(bool new_policy)
{
    CLEANUP(secrets_clear) struct secrets named = {0};
    for (size_t i = 0; i < policy_secret_count(keeper.policy); i++) {
        const struct secret *secret = secrets_find(&keeper.store, policy_secret(keeper.policy, i));
        if (secret)
            secrets_copy(&named, secret);
    }

    SECRETS_FOREACH(secret, &named) {
        const struct secret *known = secrets_find(&shared, secret->name);
        if (!known || !secret_same(known, secret))
            send_secret(NULL, secret);
    }
    if (new_policy) {
        geography_brief(NULL);
        crew_broadcast(TELL_POLICY, SLICE(""), keeper.policy_fd);
    }
    SECRETS_FOREACH(secret, &shared)
        if (!secrets_find(&named, secret->name))
            crew_broadcast(TELL_SECRET_GONE, secret->name, -1);
    secrets_assign(&shared, &named);
    sources_review();
}

const struct secrets *rules_granted_secrets(void)
{
    return &shared;
}

char *rules_source(void)
{
    struct slice source = slice_of(keeper.policy_source);
    return preset_find(source) ? slice_to_string(source) : path_absolute(source.data);
}

const char *rules_store_failure(void)
{
    return store_failure.message[0] ? store_failure.message : NULL;
}

void rules_brief(struct channel *worker)
{
    SECRETS_FOREACH(secret, &shared)
        send_secret(worker, secret);
    upstream_proxy_brief(worker);
    geography_brief(worker);
    channel_attach(worker, keeper.policy_fd);
    channel_send(worker, TELL_POLICY, SLICE(""));
}

static void record_changes(const struct secrets *fresh, uid_t actor)
{
    if (!auditor_is_elsewhere())
        return;
    SECRETS_FOREACH(secret, fresh) {
        const struct secret *old = secrets_find(&keeper.store, secret->name);
        bool renewed = old && secret->source.kind && old->source.since == secret->source.since;
        if (renewed ? old->updated != secret->updated : !old || !secret_same(old, secret))
            auditor_add_admin(
                (struct admin_record){.action = renewed ? "secret_refresh" : "secret_set",
                                      .actor = actor,
                                      .secret = secret});
    }
    SECRETS_FOREACH(secret, &keeper.store)
        if (!secrets_find(fresh, secret->name))
            auditor_add_admin(
                (struct admin_record){.action = "secret_rm", .actor = actor, .secret = secret});
}

bool rules_reload_secrets(uid_t actor, struct error *error)
{
    CLEANUP(secrets_clear) struct secrets fresh = {0};
    if (!store_read(keeper.home->directory, &keeper.home->keyring, &fresh, error)) {
        store_failure = *error;
        report("the old secrets stay in use: %s", error->message);
        return false;
    }
    store_failure.message[0] = '\0';
    record_changes(&fresh, actor);
    secrets_assign(&keeper.store, &fresh);
    publish(false);
    upstream_proxy_brief(NULL);
    return true;
}

int rules_new_image(struct error *error)
{
    int fd = memfd_create("eclusa-policy", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        error_set_errno(error, "cannot make room for the policy");
    return fd;
}

bool rules_compile(const char *source, int fd, struct error *error)
{
    SCOPED_BUFFER(image);
    const struct run_settings *run = keeper.settings->run;
    SCOPED_BUFFER(kept);
    if (!policy_compile_and_keep(source, run ? run->supplement : NULL, &image, &kept, error))
        return false;
    /* A full disk must not keep a narrower policy out. */
    struct error trouble;
    if (!archive_add(keeper.home, buffer_slice(&kept), &trouble))
        report("warning: no copy of the policy is kept: %s", trouble.message);
    return file_write_all(fd, buffer_slice(&image)) || fail_errno(error, "cannot keep the policy");
}

/* A run guards the files that its policy had when it began, and cannot guard more. */
static bool check_out_of_reach(const struct policy *policy, struct error *error)
{
    const struct run_settings *run = keeper.settings->run;
    const struct source_file *files = POLICY_TABLE(policy, TABLE_FILES, struct source_file);
    for (size_t i = 0; run && i < POLICY_ROWS(policy, TABLE_FILES, struct source_file); i++) {
        CLEANUP(string_free) char *path = slice_to_string(policy_text(policy, files[i].named));
        if (!run->is_out_of_reach(run, path))
            return fail(error,
                        "the command of %s can change %s; end that run, look the file over, and "
                        "start it again",
                        run->name, path);
    }
    return true;
}

static int retired_fd = -1;

static void close_retired(struct task *task)
{
    (void)task;
    descriptor_close(&retired_fd);
}

/* Whoever lets go of an image last spends milliseconds freeing it, and that should be no worker. */
static void retire(int *fd)
{
    static struct task task = {.run = close_retired};
    static struct timer timer;
    if (!timer.task)
        timer_init(&timer, &task);
    close_retired(NULL);
    retired_fd = descriptor_take(fd);
    timer_set_in(&timer, RETIREMENT);
}

/* Sealed, so that no worker can change what the others enforce. */
bool rules_put_in_force(int *fd, char **source, const struct revision *revision,
                        struct error *error)
{
    if (fcntl(*fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return fail_errno(error, "cannot seal the policy");
    CLEANUP(policy_release_at) struct policy *policy = policy_map(*fd, error);
    if (!policy || !check_out_of_reach(policy, error) || !upstream_proxy_suits(policy, error) ||
        (revision && !revision_explains(revision, keeper.policy, policy, error)) ||
        !geography_settle(policy, error))
        return false;

    policy_release(keeper.policy);
    retire(&keeper.policy_fd);
    string_free(&keeper.policy_source);
    keeper.policy = TAKE(policy);
    keeper.policy_fd = descriptor_take(fd);
    keeper.policy_source = TAKE(*source);
    approvals_review();
    residents_review_profiles();
    publish(true);
    return true;
}

bool rules_load(struct error *error)
{
    CLEANUP(string_free) char *source = home_policy_source(keeper.home, keeper.settings->policy);
    CLEANUP(descriptor_close) int fd = rules_new_image(error);
    return fd >= 0 &&
           store_read(keeper.home->directory, &keeper.home->keyring, &keeper.store, error) &&
           rules_compile(source, fd, error) && rules_put_in_force(&fd, &source, NULL, error);
}

void rules_forget_secrets(void)
{
    secrets_clear(&shared);
    secrets_clear(&keeper.store);
}
