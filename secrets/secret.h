/*
 * Secrets in memory. Everything in `struct secret` may be shown; the value is not in it, and only
 * this folder can reach it. A secret travels, in the store and to workers, as one record.
 */
#pragma once

#include "common/table.h"
#include "secrets/service.h"
#include "secrets/source.h"

#define SECRET_VALUE_MAX (16 * KIB)
#define SECRET_HOSTS_MAX 64

/* A host that the secret may go to, on any port, and the form that it takes there. */
struct binding {
    struct slice host;
    struct form form;
};

struct secret {
    struct slice name;
    struct slice service;   /* empty if it is not a known one */
    struct slice variables; /* for the sandbox's environment, separated by commas */
    struct slice placeholder;
    uint32_t version;
    int64_t updated;
    const struct binding *bindings;
    size_t binding_count;
    int64_t expires; /* 0 if it never does */
    int64_t cut;     /* when the streams of earlier values were last to be closed, or 0 */
    struct source source;
};

/* Whether it holds AWS keys. If one of its hosts has that form, all do. */
static inline bool secret_signs(const struct secret *secret)
{
    return secret->bindings[0].form.kind == FORM_AWS;
}

/* Whether it has a value, and that has not expired. */
bool secret_is_usable(const struct secret *secret, int64_t now);

/* An exact binding wins over a wildcard. NULL if the secret may not go to `host`. */
const struct binding *secret_binding(const struct secret *secret, const struct host *host);

/* Appends the record for a worker, with the value and no source, to a buffer marked secret. */
void secret_export(const struct secret *secret, struct buffer *out);

bool secret_same(const struct secret *a, const struct secret *b);

/* A set of secrets, by name. All zeroes is an empty one. A change frees what it replaces. */
struct secrets {
    struct table by_name;
    const struct secrets *beneath; /* or NULL; `secrets_find` alone looks there, and last */
};

const struct secret *secrets_find(const struct secrets *secrets, struct slice name);

/* The secret after `previous`, or the first if that is NULL, in the order that they were set. */
const struct secret *secrets_next(const struct secrets *secrets, const struct secret *previous);

#define SECRETS_FOREACH(secret, secrets)                                    \
    for (const struct secret *secret = secrets_next(secrets, NULL); secret; \
         secret = secrets_next(secrets, secret))

/* Adds or replaces a secret from its record. False if the record is malformed. */
MUST_USE bool secrets_import(struct secrets *secrets, struct slice record);
void secrets_copy(struct secrets *secrets, const struct secret *secret);

/* A whole set, as a run of records. If one is malformed, the set is left empty. */
void secrets_export_all(const struct secrets *secrets, struct buffer *out);
MUST_USE bool secrets_import_all(struct secrets *secrets, struct slice records);

/*
 * Whether a value, a source's login or a secret part of AWS keys stands in the text. A very short
 * one counts only if it is all of the text.
 */
bool secrets_appear_in(const struct secrets *secrets, struct slice text);

/* Makes `secrets` a copy of `other`. */
void secrets_assign(struct secrets *secrets, const struct secrets *other);

bool secrets_remove(struct secrets *secrets, struct slice name);
void secrets_clear(struct secrets *secrets);
