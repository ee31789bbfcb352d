/*
 * A home's keys. The master key, kept elsewhere, wraps one random key of the home's; every other
 * key derives from that one, so a new master key rewrites one small file.
 */
#pragma once

#include "secrets/master_key.h"

struct keyring {
    struct cipher_key home_key;
    bool is_open;
    bool is_behind; /* a master key that has since been replaced wraps it */
};

/* Whether the home has been given a key yet. */
bool keyring_exists(const char *home);

/* Makes a new home's directory, and its master key if that is new too. It opens nothing. */
MUST_USE bool keyring_prepare(const char *home, const char *master_key_file, struct error *error);

/*
 * Opens the master key and the home's, first making the home, its key and the master key if they
 * are new. It never makes a key where something that needs the old one exists. It takes the home's
 * lock only while making them.
 */
MUST_USE bool keyring_open(struct keyring *keyring, const char *home, struct master_key *master,
                           struct error *error);

/* Wraps the home's key by the newest master key, under the home's lock. */
MUST_USE bool keyring_rewrap(const struct keyring *keyring, const char *home,
                             const struct master_key *master, struct error *error);
void keyring_wipe(struct keyring *keyring);

/* Makes a key that depends on the home's key and the purpose, and on nothing else. */
void keyring_derive_key(const struct keyring *keyring, const char *purpose, struct cipher_key *key);

/* Appends `length` letters and digits that are made in the same way. */
void keyring_derive_text(const struct keyring *keyring, const char *purpose, size_t length,
                         struct buffer *out);
