/*
 * Sealed files: AES-256-GCM under a header that names the kind of file and its format's version.
 * docs/files.md gives the layout.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define KEY_SIZE 32

struct cipher_key {
    uint8_t bytes[KEY_SIZE];
};

void cipher_key_wipe(struct cipher_key *key);

struct seal_format {
    char magic[8];
    uint32_t version;
    size_t size_max;
    const char *unsealable; /* what to tell someone whose file fails authentication */
};

/* The same as the two below, in memory. `name` is for errors, and `file` starts empty. */
MUST_USE bool seal_encrypt(const char *name, const struct seal_format *format,
                           const struct cipher_key *key, struct slice contents, struct buffer *file,
                           struct error *error);
MUST_USE bool seal_decrypt(const char *name, const struct seal_format *format,
                           const struct cipher_key *key, struct slice file, struct buffer *contents,
                           struct error *error);

/* The caller holds the lock that `file_replace` asks for. */
MUST_USE bool seal_write(const char *path, const struct seal_format *format,
                         const struct cipher_key *key, struct slice contents, struct error *error);

/* Appends to `contents` only what has been authenticated. */
MUST_USE bool seal_read(const char *path, const struct seal_format *format,
                        const struct cipher_key *key, struct buffer *contents, struct error *error);
