/*
 * A home's sandboxes, each in a sealed file of its own: a change costs the same however many there
 * are, and a sandbox and its secrets come and go in one step. A reader needs no lock. A writer
 * holds the registry's from before it reads until it has written. docs/files.md lists the files.
 */
#pragma once

#include "sandbox/sandbox.h"
#include "secrets/keyring.h"

struct registry {
    char *directory;
    const struct keyring *keyring;
    struct cipher_key key;
    int lock;
};

/* Touches no file. Closing also unlocks. */
struct registry registry_open(const char *home, const struct keyring *keyring);
void registry_close(struct registry *registry);

MUST_USE bool registry_lock(struct registry *registry, struct error *error);
MUST_USE bool registry_try_lock(struct registry *registry); /* never waits */
void registry_unlock(struct registry *registry);

/* `*sandbox` becomes NULL if there is none. It may have expired. The default one always exists. */
MUST_USE bool registry_read(const struct registry *registry, const char *name,
                            struct sandbox **sandbox, struct error *error);

/* Appends every name, with a NUL after each, the default one first. */
MUST_USE bool registry_list(const struct registry *registry, struct buffer *names,
                            struct error *error);

/* Fails, with errno EEXIST, if one that has not expired has the same name, listener or source. */
MUST_USE bool registry_add(const struct registry *registry, const struct sandbox *sandbox,
                           struct error *error);
MUST_USE bool registry_update(const struct registry *registry, const struct sandbox *sandbox,
                              struct error *error);

/*
 * Writes one whose listener and sources may be new, and takes them from whoever had them: the
 * caller sees to it that no other keeps them. That lets two sandboxes change places.
 */
MUST_USE bool registry_put(const struct registry *registry, const struct sandbox *sandbox,
                           struct error *error);

/* Also removes one whose file is damaged. Call `registry_sync` if that must survive a power cut. */
MUST_USE bool registry_remove(const struct registry *registry, const char *name, bool *removed,
                              struct error *error);
MUST_USE bool registry_sync(const struct registry *registry, struct error *error);

/* When every sandbox was paused, or 0. A mark that cannot be read counts as a halt. */
int64_t registry_halt(const struct registry *registry);
MUST_USE bool registry_set_halt(const struct registry *registry, int64_t halt, struct error *error);

/* Where the usage of the sandbox, or of its group if it has one, is kept. The caller frees it. */
char *registry_usage_file(const struct registry *registry, const struct sandbox *sandbox);
