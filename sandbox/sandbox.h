/* A sandbox: who it is, how it is recognised, and its own secrets. It travels as one record. */
#pragma once

#include "common/grant.h"
#include "common/limits.h"
#include "secrets/secret.h"

#define DEFAULT_SANDBOX "default"
#define SANDBOXES_MAX 100000
#define SANDBOX_SOURCES_MAX 8
#define SANDBOX_PASSWORD_LENGTH 32

struct sandbox {
    char name[IDENTIFIER_MAX + 1], profile[IDENTIFIER_MAX + 1];
    char group[IDENTIFIER_MAX + 1]; /* empty if its limits are its own */
    int64_t created, expires;

    char password[SANDBOX_PASSWORD_LENGTH + 1];
    char *listener; /* "IP:PORT" or "unix:PATH"; NULL if it has none of its own */
    struct range sources[SANDBOX_SOURCES_MAX];
    size_t source_count;
    bool needs_both; /* a source and the password */

    char *declared_in;    /* the configuration file that it comes from, or NULL */
    struct buffer limits; /* of struct limit, which hold besides its profile's; only if declared */

    bool paused;
    int64_t spared_from; /* the halt that it was resumed from; see `sandbox_is_paused` */

    struct secrets secrets;
};

/* It has no expiry, and a random password. The names are ones that `identifier_check` passes. */
struct sandbox *sandbox_new(const char *name, const char *profile);
void sandbox_free(struct sandbox *sandbox);
DEFINE_CLEANUP(struct sandbox, sandbox_free)

/* Appends the record, to a buffer that is marked secret. */
void sandbox_export(const struct sandbox *sandbox, struct buffer *out);

/* NULL if the record is malformed. */
MUST_USE struct sandbox *sandbox_import(struct slice record);

/* Whether the two are recognised and treated alike: all that a declaration says, but the name. */
bool sandbox_same_terms(const struct sandbox *a, const struct sandbox *b);

static inline bool sandbox_is_default(const struct sandbox *sandbox)
{
    return strcmp(sandbox->name, DEFAULT_SANDBOX) == 0;
}

/* `halt` is when `sandbox pause --all` was given, or 0 if none holds. */
static inline bool sandbox_is_paused(const struct sandbox *sandbox, int64_t halt)
{
    return sandbox->paused || (halt && halt != sandbox->spared_from);
}

static inline void sandbox_set_paused(struct sandbox *sandbox, bool paused, int64_t halt)
{
    sandbox->paused = paused;
    sandbox->spared_from = paused ? 0 : halt;
}
