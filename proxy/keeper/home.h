/* A home with its keys open: what the keeper and the commands both start from. */
#pragma once

#include "certs/ca.h"
#include "common/home.h"
#include "secrets/keyring.h"

struct home {
    char *directory;
    char *master_key_file;
    struct passphrase_source passphrase;
    struct keyring keyring; /* after `home_unlock` */
    char *lockout;          /* why its keys did not open, if there was only one chance */
    char *servers_log;      /* where its server is known to record, if not in the home */
    const uid_t *actor;     /* whom this process acts for, if that is not its own user */
};

/* Either may be NULL, for the environment's choice and then the default. Touches no file. */
MUST_USE bool home_locate(struct home *home, const char *directory, const char *master_key_file,
                          struct error *error);

/* Where they are when nothing names them. Either may be left NULL. */
void home_locate_usual(struct home *home);

/* Opens the keys, making the home if it is new. Does nothing if they are open. */
MUST_USE bool home_unlock(struct home *home, struct error *error);
void home_warn_if_behind(const struct home *home); /* of a rekey that was not finished */

/* The same, only if the keys exist and need no passphrase, command or credential. */
void home_unlock_if_plain(struct home *home);
void home_close(struct home *home);

/* The path of one of its files, which the caller frees. */
char *home_file(const struct home *home, const char *name);

/* The path of the audit log that has its traffic, which the caller frees. */
char *home_traffic_log(const struct home *home);

struct ca_place home_ca_place(const struct home *home);

/* `ca_open`, under the home's lock. The second also makes the bundle's files. */
MUST_USE bool home_open_ca(const struct home *home, struct ca *ca, struct error *error);
MUST_USE bool home_publish_ca(const struct home *home, struct ca *ca, struct error *error);

/* `given`, else ECLUSA_POLICY, else NULL. */
const char *home_named_policy(const char *given);

/*
 * The policy to use: the one that is named, else the home's file, else the default preset.
 * Never one from the working directory. The caller frees it.
 */
char *home_policy_source(const struct home *home, const char *given);
