/*
 * The master key, however it is kept. Its file also holds every key that it has replaced, sealed,
 * so a home opens whether or not it has been moved to the newest. That is all that makes a change
 * of key safe against a crash, and for the other homes that share the file.
 */
#pragma once

#include "secrets/key_file.h"
#include "secrets/seal.h"

#define CREDENTIALS_VARIABLE "CREDENTIALS_DIRECTORY"

/* Called at most once for a key, and only if a passphrase wraps it. */
struct passphrase_source {
    bool (*read)(void *context, struct buffer *passphrase, struct error *error);
    void *context;
};

struct master_key {
    const char *path;
    struct passphrase_source passphrase;
    struct buffer text;   /* the file, as it was read or will be written */
    struct key_file file; /* what `text` says */
    struct buffer keys;   /* of struct cipher_key, the newest first; empty until it is open */
};

struct master_key master_key_at(const char *path, struct passphrase_source passphrase);
void master_key_close(struct master_key *master);

/* Makes a file with a plain key, unless there is a file. */
MUST_USE bool master_key_provide(const char *path, struct error *error);

/* Does nothing if it is open. */
MUST_USE bool master_key_open(struct master_key *master, struct error *error);

/*
 * Opens `next` on a new key, with those of `old` (which may have none) behind it, and writes
 * nothing. `wish` gives the way, and for a command or a credential the detail.
 */
MUST_USE bool master_key_renew(struct master_key *next, const struct master_key *old,
                               struct key_file wish, struct error *error);

/* Writes its file, unless that would replace anything but the very text that `old` read. */
MUST_USE bool master_key_save(const struct master_key *next, const struct master_key *old,
                              struct error *error);

static inline const struct cipher_key *master_key_newest(const struct master_key *master)
{
    return BUFFER_ITEMS(&master->keys, struct cipher_key);
}
