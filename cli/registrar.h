/*
 * What can be done to sandboxes, for the `sandbox` commands and the admin socket alike. Each change
 * is written, recorded, and in force in every running instance when its function returns. The home
 * is unlocked, and what went wrong is in the invocation's error.
 */
#pragma once

#include "cli/viewpoint.h"
#include "sandbox/registry.h"

#define SCOPED_REGISTRY(name, invocation) \
    CLEANUP(registry_close)               \
    struct registry name = registry_open((invocation)->home.directory, &(invocation)->home.keyring)

/* These are HTTP's statuses. */
enum outcome {
    OUTCOME_DONE = 200,
    OUTCOME_INVALID = 400,
    OUTCOME_MISSING = 404,
    OUTCOME_TAKEN = 409,
    OUTCOME_FAILED = 500,
};

/* A new sandbox, as it was asked for. All but the name may be left out. */
struct application {
    const char *name, *profile, *group, *listen;
    struct strings sources;
    int64_t ttl;
    bool needs_both;
};

/* Makes it in memory only, where it can be given secrets. NULL is failure. */
MUST_USE struct sandbox *application_read(const struct application *application,
                                          struct error *error);

/* Port 0 becomes a real one now, since the sandbox must find it again after a restart. */
MUST_USE bool application_read_listener(const char *text, char **listener, struct error *error);

/* Undoes it again if a running server cannot serve it as asked, or else says that it remains. */
MUST_USE enum outcome registrar_create(struct invocation *invocation,
                                       const struct sandbox *sandbox);

/* One of the registry's that has not expired. */
MUST_USE enum outcome registrar_find(struct invocation *invocation, const char *name,
                                     struct sandbox **sandbox);

/* `action` is "pause", "resume" or "rm". The sandbox may be a run's. */
MUST_USE enum outcome registrar_act(struct invocation *invocation, const char *name,
                                    const char *action);
MUST_USE enum outcome registrar_halt(struct invocation *invocation, bool halted);

/* `announce`, for a change to one sandbox's file. */
enum status registrar_announce(struct invocation *invocation, struct admin_record record,
                               json_t **replies);

/* An array of those in the registry and those of runs, by name; only one if `name` is given. */
MUST_USE json_t *registrar_list(struct invocation *invocation, const char *name);

/* One sandbox, with its password and its environment. NULL is failure. */
MUST_USE json_t *registrar_describe(struct invocation *invocation, struct sandbox *sandbox,
                                    const struct viewpoint *viewpoint);
