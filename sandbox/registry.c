#include "sandbox/registry.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/home.h"
#include "common/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define SANDBOX_SUFFIX ".sandbox"
#define USAGE_SUFFIX ".usage"
#define GROUP_SUFFIX ".group"
#define CLAIM_SUFFIX ".claim"
#define HALT_FILE "paused"
#define SANDBOX_FILE_MAX (4 * MIB)

static const struct seal_format sandbox_format = {
    .magic = {'e', 'c', 'l', 'u', 's', 'a', '-', 'B'},
    .version = 1,
    .size_max = SANDBOX_FILE_MAX,
    .unsealable = "it is damaged, or comes from another home; restore it, or remove the sandbox",
};

static char *path_of(const struct registry *registry, const char *name, const char *suffix)
{
    return string_format("%s/%s%s", registry->directory, name, suffix);
}

static bool remove_file(const struct registry *registry, const char *name, const char *suffix)
{
    CLEANUP(string_free) char *path = path_of(registry, name, suffix);
    return unlink(path) == 0;
}

struct registry registry_open(const char *home, const struct keyring *keyring)
{
    struct registry registry = {
        .directory = string_format("%s/" SANDBOXES_DIRECTORY, home),
        .keyring = keyring,
        .lock = -1,
    };
    keyring_derive_key(keyring, "eclusa sandboxes", &registry.key);
    return registry;
}

void registry_close(struct registry *registry)
{
    if (registry->directory)
        registry_unlock(registry);
    string_free(&registry->directory);
    cipher_key_wipe(&registry->key);
}

bool registry_lock(struct registry *registry, struct error *error)
{
    return directory_make(registry->directory, error) &&
           (registry->lock = directory_lock(registry->directory, error)) >= 0;
}

bool registry_try_lock(struct registry *registry)
{
    registry->lock = open(registry->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (registry->lock >= 0 && flock(registry->lock, LOCK_EX | LOCK_NB) != 0)
        registry_unlock(registry);
    return registry->lock >= 0;
}

void registry_unlock(struct registry *registry)
{
    descriptor_close(&registry->lock);
}

/* It has no file until something about it is changed. */
static struct sandbox *new_default(const struct registry *registry)
{
    struct sandbox *sandbox = sandbox_new(DEFAULT_SANDBOX, "default");
    SECRET_BUFFER(password);
    keyring_derive_text(registry->keyring, "eclusa password default", SANDBOX_PASSWORD_LENGTH,
                        &password);
    memcpy(sandbox->password, password.data, SANDBOX_PASSWORD_LENGTH);
    sandbox->created = 0;
    return sandbox;
}

bool registry_read(const struct registry *registry, const char *name, struct sandbox **sandbox,
                   struct error *error)
{
    *sandbox = NULL;
    if (!identifier_check(slice_of(name), "sandbox", error))
        return false;
    CLEANUP(string_free) char *path = path_of(registry, name, SANDBOX_SUFFIX);
    SECRET_BUFFER(record);
    if (!file_exists(path)) {
        *sandbox = strcmp(name, DEFAULT_SANDBOX) == 0 ? new_default(registry) : NULL;
        return true;
    }
    if (!seal_read(path, &sandbox_format, &registry->key, &record, error))
        return !file_exists(path); /* it was removed just now */

    CLEANUP(sandbox_free_at) struct sandbox *found = sandbox_import(buffer_slice(&record));
    if (!found || strcmp(found->name, name) != 0)
        return fail(error, "%s does not hold the sandbox %s; restore it, or remove the sandbox",
                    path, name);
    *sandbox = TAKE(found);
    return true;
}

bool registry_list(const struct registry *registry, struct buffer *names, struct error *error)
{
    buffer_add_bytes(names, DEFAULT_SANDBOX, sizeof DEFAULT_SANDBOX);
    DIR *directory = opendir(registry->directory);
    if (!directory)
        return errno == ENOENT || fail_errno(error, "cannot read %s", registry->directory);
    for (const struct dirent *entry; errno = 0, (entry = readdir(directory));) {
        struct slice name = slice_of(entry->d_name);
        if (slice_chop(&name, SLICE(SANDBOX_SUFFIX)) && !slice_is(name, DEFAULT_SANDBOX) &&
            identifier_check(name, "sandbox", &(struct error){{0}})) {
            buffer_add(names, name);
            buffer_add_char(names, '\0');
        }
    }
    bool whole = !errno || fail_errno(error, "cannot read %s", registry->directory);
    closedir(directory);
    return whole;
}

/*
 * A listener or a source is a sign by which a sandbox is known, and only one may have it. A claim
 * is a symbolic link, named after the sign, that holds the sandbox's name. It only says where to
 * look, so one that a crash has left behind does no harm.
 */
static size_t count_signs(const struct sandbox *sandbox)
{
    return sandbox->source_count + (sandbox->listener != NULL);
}

static char *sign_of(const struct sandbox *sandbox, size_t index)
{
    return index < sandbox->source_count
               ? string_format("the source %s", range_text(sandbox->sources[index]).text)
               : string_format("the listener %s", sandbox->listener);
}

static bool has_sign(const struct sandbox *sandbox, const char *sign)
{
    for (size_t i = 0; i < count_signs(sandbox); i++) {
        CLEANUP(string_free) char *own = sign_of(sandbox, i);
        if (strcmp(own, sign) == 0)
            return true;
    }
    return false;
}

/* Returns the claim's path, and reads the name in it, which is empty if there is no claim. */
static char *find_claim(const struct registry *registry, const char *sign,
                        char holder[IDENTIFIER_MAX + 1])
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SCOPED_BUFFER(name);
    allocated(SHA256((const uint8_t *)sign, strlen(sign), digest));
    text_add_hex(&name, SLICE_OF_BYTES(digest));
    char *path = path_of(registry, buffer_string(&name), CLAIM_SUFFIX);
    ssize_t length = readlink(path, holder, IDENTIFIER_MAX);
    holder[LARGER(length, 0)] = '\0';
    return path;
}

static bool claim(const struct registry *registry, const char *sign, const char *name,
                  struct error *error)
{
    char holder[IDENTIFIER_MAX + 1];
    CLEANUP(string_free) char *path = find_claim(registry, sign, holder);
    CLEANUP(sandbox_free_at) struct sandbox *other = NULL;
    if (*holder && !registry_read(registry, holder, &other, error))
        return false;
    if (other && clock_wall() < other->expires && has_sign(other, sign)) {
        errno = EEXIST;
        return fail(error, "%s belongs to the sandbox %s", sign, holder);
    }
    unlink(path);
    return symlink(name, path) == 0 || fail_errno(error, "cannot write %s", path);
}

static void drop_claims(const struct registry *registry, const struct sandbox *sandbox)
{
    for (size_t i = 0; i < count_signs(sandbox); i++) {
        char holder[IDENTIFIER_MAX + 1];
        CLEANUP(string_free) char *sign = sign_of(sandbox, i);
        CLEANUP(string_free) char *path = find_claim(registry, sign, holder);
        if (strcmp(holder, sandbox->name) == 0)
            unlink(path);
    }
}

bool registry_update(const struct registry *registry, const struct sandbox *sandbox,
                     struct error *error)
{
    CLEANUP(string_free) char *path = path_of(registry, sandbox->name, SANDBOX_SUFFIX);
    SECRET_BUFFER(record);
    sandbox_export(sandbox, &record);
    return seal_write(path, &sandbox_format, &registry->key, buffer_slice(&record), error);
}

bool registry_add(const struct registry *registry, const struct sandbox *sandbox,
                  struct error *error)
{
    CLEANUP(sandbox_free_at) struct sandbox *old = NULL;
    bool removed, claimed = true;
    if (!registry_read(registry, sandbox->name, &old, error))
        return false;
    if (old && clock_wall() < old->expires) {
        errno = EEXIST;
        return fail(error, "the sandbox %s exists already", sandbox->name);
    }
    if (!registry_remove(registry, sandbox->name, &removed, error))
        return false;

    for (size_t i = 0; claimed && i < count_signs(sandbox); i++) {
        CLEANUP(string_free) char *sign = sign_of(sandbox, i);
        claimed = claim(registry, sign, sandbox->name, error);
    }
    if (claimed && registry_update(registry, sandbox, error))
        return true;
    int cause = errno;
    drop_claims(registry, sandbox);
    errno = cause;
    return false;
}

bool registry_put(const struct registry *registry, const struct sandbox *sandbox,
                  struct error *error)
{
    for (size_t i = 0; i < count_signs(sandbox); i++) {
        char holder[IDENTIFIER_MAX + 1];
        CLEANUP(string_free) char *sign = sign_of(sandbox, i);
        CLEANUP(string_free) char *path = find_claim(registry, sign, holder);
        unlink(path);
        if (!claim(registry, sign, sandbox->name, error))
            return false;
    }
    return registry_update(registry, sandbox, error);
}

bool registry_remove(const struct registry *registry, const char *name, bool *removed,
                     struct error *error)
{
    CLEANUP(sandbox_free_at) struct sandbox *sandbox = NULL;
    if (!identifier_check(slice_of(name), "sandbox", error))
        return false;
    bool readable = registry_read(registry, name, &sandbox, error);
    *removed = remove_file(registry, name, SANDBOX_SUFFIX);
    if (!*removed && errno != ENOENT)
        return fail_errno(error, "cannot remove %s from %s", name, registry->directory);
    remove_file(registry, name, SANDBOX_SUFFIX FILE_DRAFT_SUFFIX);
    remove_file(registry, name, USAGE_SUFFIX);
    if (readable && sandbox)
        drop_claims(registry, sandbox);
    return true;
}

bool registry_sync(const struct registry *registry, struct error *error)
{
    return fsync(registry->lock) == 0 || errno == EINVAL ||
           fail_errno(error, "cannot sync %s", registry->directory);
}

int64_t registry_halt(const struct registry *registry)
{
    CLEANUP(string_free) char *path = path_of(registry, HALT_FILE, "");
    char text[32];
    uint64_t halt;
    ssize_t length = readlink(path, text, sizeof text);
    if (length < 0 && errno == ENOENT)
        return 0;
    bool readable =
        length > 0 && slice_to_number((struct slice){text, (size_t)length}, INT64_MAX, &halt);
    return readable && halt ? (int64_t)halt : 1;
}

/* The mark is a symbolic link, which needs no block of its own, so a full disk does not stop it. */
bool registry_set_halt(const struct registry *registry, int64_t halt, struct error *error)
{
    CLEANUP(string_free) char *path = path_of(registry, HALT_FILE, "");
    CLEANUP(string_free) char *draft = path_of(registry, HALT_FILE, FILE_DRAFT_SUFFIX);
    CLEANUP(string_free) char *text = string_format("%lld", (long long)halt);
    unlink(draft);
    bool done = halt ? symlink(text, draft) == 0 && rename(draft, path) == 0
                     : unlink(path) == 0 || errno == ENOENT;
    return done ? registry_sync(registry, error) : fail_errno(error, "cannot write %s", path);
}

char *registry_usage_file(const struct registry *registry, const struct sandbox *sandbox)
{
    return *sandbox->group ? path_of(registry, sandbox->group, GROUP_SUFFIX)
                           : path_of(registry, sandbox->name, USAGE_SUFFIX);
}
