/* Where a secret is kept: in the store that all sandboxes share, or in one sandbox's own file. */
#pragma once

#include "cli/registrar.h"

struct shelf {
    struct secrets *secrets; /* a sandbox's have the shared ones beneath them */
    struct sandbox *sandbox; /* or NULL */
    struct secrets shared;
    struct registry registry;
    int lock;
};

/*
 * `sandbox` is a name, or NULL. For writing, the shelf is locked until it is saved or closed. For
 * reading, a home that does not exist is not made. Close it in any case.
 */
MUST_USE bool shelf_open(struct shelf *shelf, struct invocation *invocation, const char *sandbox,
                         bool for_writing);
MUST_USE bool shelf_save(struct shelf *shelf, struct invocation *invocation);
void shelf_close(struct shelf *shelf);

/* Records a saved change, and tells the instances. The caller releases `*replies`. */
enum status shelf_announce(const struct shelf *shelf, struct invocation *invocation,
                           const char *action, const struct secret *secret, json_t **replies);
