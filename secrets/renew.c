#include "secrets/renew.h"

#include "common/file.h"
#include "common/home.h"
#include "secrets/store.h"
#include "secrets/value.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define BACK_OFF_MAX (5 * MINUTE)

/* A new refresh token is the only copy, so a store that will not take it is tried again. */
#define SAVE_PATIENCE (10 * MINUTE)

/* Time limits on the steps that have none of their own, such as a read from a dead mount. */
#define SECONDS_TO_SPARE 90

struct job {
    const char *home;
    const struct keyring *keyring;
    const struct fetcher *fetcher;
    struct renewal *renewal;
};

void renewal_fail(struct renewal *renewal, const struct secret *secret)
{
    int64_t now = clock_wall(), pause = SECOND << SMALLER(renewal->failures, 16U);
    pause = SMALLER(pause, BACK_OFF_MAX);
    if (secret->source.refresh)
        pause = SMALLER(pause, LARGER(secret->source.refresh, 30 * SECOND));
    renewal->failures++;
    renewal->tried = now;
    renewal->next = now + pause;
}

/* NULL if it has been removed, or set anew. */
static const struct secret *find_again(const struct secrets *store, const struct secret *secret)
{
    const struct secret *found = secrets_find(store, secret->name);
    return found && found->source.kind && found->source.since == secret->source.since ? found
                                                                                      : NULL;
}

static bool differs(const struct secret *secret, const struct fetched *fetched)
{
    return !slice_equal(secret_value(secret), buffer_slice(&fetched->value)) ||
           secret->expires != fetched->expires;
}

/* The value and the refresh token, whichever there are, go in with one write. */
static bool save(const struct job *job, const struct secret *asked, const struct fetched *fetched,
                 struct error *error)
{
    CLEANUP(secrets_clear) struct secrets store = {0};
    CLEANUP(descriptor_close) int lock = directory_lock(job->home, error);
    if (lock < 0 || !store_read(job->home, job->keyring, &store, error))
        return false;
    const struct secret *old = find_again(&store, asked);
    if (!old)
        return true;

    struct secret secret = *old;
    struct slice value = secret_value(old);
    struct source_login login = secret_login(old);
    bool is_new = buffer_length(&fetched->value) && differs(old, fetched);
    if (buffer_length(&fetched->refresh_token))
        login.refresh_token = buffer_slice(&fetched->refresh_token);
    if (is_new) {
        secret.version += value.length > 0; /* the first value is the one that `set` announced */
        secret.updated = clock_wall();
        secret.expires = fetched->expires;
        value = buffer_slice(&fetched->value);
    }
    secrets_put(&store, &secret, value, login);
    if (!store_write(job->home, job->keyring, &store, error))
        return false;
    job->renewal->stored = is_new ? secret.version : 0;
    return true;
}

static bool save_patiently(const struct job *job, const struct secret *secret,
                           const struct fetched *fetched, struct error *error)
{
    alarm(0);
    for (int64_t deadline = clock_steady() + SAVE_PATIENCE; clock_steady() < deadline; sleep(1))
        if (save(job, secret, fetched, error))
            return true;
    return fail_within(error, "the new refresh token is lost; set the secret again");
}

static bool respell(const struct secret *secret, struct buffer *value, struct error *error)
{
    CLEANUP(buffer_free) struct buffer given = *value;
    *value = (struct buffer){.secret = true};
    return secret_value_read(secret, buffer_slice(&given), value, error);
}

static bool fetch_and_save(const struct job *job, const struct secret *secret, struct error *error)
{
    /* Using a refresh token may spend it, so first see that its successor could be kept. */
    CLEANUP(fetched_free) struct fetched fetched = {0};
    if (secret->source.kind == SOURCE_OAUTH_REFRESH && !save(job, secret, &fetched, error))
        return false;

    bool good =
        source_fetch(&secret->source, secret_login(secret), job->fetcher, &fetched, error) &&
        respell(secret, &fetched.value, error);
    if (good)
        job->renewal->next = source_next_fetch(&secret->source, clock_wall(), fetched.expires);
    else
        buffer_free(&fetched.value);

    struct error unsaved;
    bool saved = buffer_length(&fetched.refresh_token)
                     ? save_patiently(job, secret, &fetched, &unsaved)
                     : !good || !differs(secret, &fetched) || save(job, secret, &fetched, &unsaved);
    if (!saved)
        *error = unsaved;
    return good && saved;
}

static bool check_files(const struct source *source, const struct fetcher *fetcher,
                        struct error *error)
{
    SCOPED_BUFFER(paths);
    source_list_files(source, &paths);
    for (struct slice rest = buffer_slice(&paths), path; slice_cut(rest, '\0', &path, &rest);)
        if (fetcher->is_safe && !fetcher->is_safe(path.data))
            return fail(error,
                        "this run's command can change %s; end the run, look the file over, "
                        "and start it again",
                        path.data);
    return true;
}

static int lock_note(const char *home, struct slice name, struct error *error)
{
    CLEANUP(string_free) char *directory = string_format("%s/" SOURCES_DIRECTORY, home);
    CLEANUP(string_free) char *path = string_format("%s/%.*s.note", directory, SLICE_ARGS(name));
    if (!directory_make(directory, error))
        return -1;
    CLEANUP(descriptor_close) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && flock(fd, LOCK_EX) == 0)
        return descriptor_take(&fd);
    error_set_errno(error, "cannot lock %s", path);
    return -1;
}

static void read_note(int fd, const struct secret *secret, struct renewal *note)
{
    if (pread(fd, note, sizeof *note, 0) != sizeof *note || note->source != secret->source.since)
        *note = (struct renewal){
            .source = secret->source.since,
            .tried = secret->updated,
            .next = source_next_fetch(&secret->source, secret->updated, secret->expires),
        };
    note->stored = 0;
    note->failure.message[sizeof note->failure.message - 1] = '\0';
}

static bool is_due(const struct renewal *note, const struct secret *secret, bool impatient)
{
    int64_t now = clock_wall();
    return now >= note->next || now < note->tried /* the clock has been put back */ ||
           (note->failures ? impatient : !secret_is_usable(secret, now));
}

void secret_renew(const char *home, const struct keyring *keyring, const struct secret *secret,
                  const struct fetcher *fetcher, bool impatient, struct renewal *renewal)
{
    const struct job job = {home, keyring, fetcher, renewal};
    struct error *error = &renewal->failure;
    CLEANUP(secrets_clear) struct secrets store = {0};
    CLEANUP(descriptor_close) int note = -1;
    /* These failures are this instance's own, and stay out of the note. */
    if (!check_files(&secret->source, fetcher, error) ||
        (note = lock_note(home, secret->name, error)) < 0 ||
        !store_read(home, keyring, &store, error)) {
        renewal_fail(renewal, secret);
        return;
    }
    alarm((unsigned)(secret->source.timeout / SECOND) + SECONDS_TO_SPARE);

    /* Whoever had the lock may have spent the refresh token that our caller knew. */
    const struct secret *current = find_again(&store, secret);
    if (!current) {
        renewal->next = clock_wall() + SECOND;
        return;
    }
    read_note(note, current, renewal);
    if (!is_due(renewal, current, impatient))
        return;
    renewal->tried = clock_wall();
    if (fetch_and_save(&job, current, error))
        renewal->failures = 0;
    else
        renewal_fail(renewal, current);
    if (pwrite(note, renewal, sizeof *renewal, 0) != sizeof *renewal)
        return; /* the others then fetch sooner than they need to */
}
