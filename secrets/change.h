/*
 * What `secret set` does to a set of secrets. Whatever a change leaves out is kept from the secret
 * that it replaces, or else taken from the known service, or else is the default.
 */
#pragma once

#include "secrets/keyring.h"
#include "secrets/secret.h"

struct secret_change {
    struct slice name;
    const char *service; /* NULL: the one that the name itself names, if any */
    const char *const *hosts, *const *variables;
    size_t host_count, variable_count;
    struct form form;        /* kind 0 if none is given */
    bool common_placeholder; /* it depends on the name alone, and not on the home */

    /* These belong to the value, so none is kept from the one before. */
    int64_t expires; /* 0 for never */
    bool cuts;       /* the streams that carry an earlier value */
    struct source source;
    struct source_login login;
};

/* Finds everything that `secrets_apply` would refuse except a bad value, so none is asked for. */
MUST_USE bool secret_change_check(const struct secrets *secrets, const struct secret_change *change,
                                  struct error *error);

/* `typed` is the value as read, perhaps with a final line ending. A remote source has none. */
MUST_USE bool secrets_apply(struct secrets *secrets, const struct keyring *keyring,
                            const struct secret_change *change, struct slice typed,
                            struct error *error);
