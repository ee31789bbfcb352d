/* A sandbox as one worker serves it. Finding one, and every change to one, take constant time. */
#pragma once

#include "policy/decide.h"
#include "proxy/net/turnstile.h"
#include "proxy/worker/protocol.h"
#include "sandbox/account.h"
#include "sandbox/sandbox.h"

/* How much of what the worker shares out one sandbox may hold at a time. The rest waits. */
#define TENANT_LOOKUPS_MAX 256
#define TENANT_LEAVES_MAX 4

struct tenant {
    struct sandbox *sandbox; /* replaced by each change; the shared secrets lie beneath its own */
    struct tenancy tenancy;
    uint64_t serial; /* no other has had it */
    bool gone;       /* it has been removed, and lives on only for those who still refer to it */
    struct account *account;
    struct turnstile lookups, leaves;
    size_t held_bytes; /* of bodies that wait to be signed */

    /* For caller.c and acceptor.c. */
    LIST_HEAD(, caller) callers;
    size_t seats;
    LIST_HEAD(, acceptor) acceptors;

    /* The rest is private. */
    unsigned references;
    char name[IDENTIFIER_MAX + 1];
    struct table_entry by_name, by_door;
    struct endpoint door;
    struct tenant_source *sources;
    uint64_t policy_number; /* of the policy that the next three come from */
    bool has_profile;
    uint32_t profile;
    struct limits limits;
};

/* Both take the sandbox over. A change leaves its listener, sources and account as they were. */
void tenant_add(struct sandbox *sandbox, struct tenancy tenancy);
void tenant_change(struct tenant *tenant, struct sandbox *sandbox, struct tenancy tenancy);
void tenant_remove(struct tenant *tenant);

struct tenant *tenant_named(struct slice name);
struct tenant *tenant_at(struct address source); /* the narrowest range wins */
size_t tenant_count(void);

/* Both ignore NULL. */
struct tenant *tenant_retain(struct tenant *tenant);
void tenant_release(struct tenant *tenant);

/* These are under the policy that is in force now. */
bool tenant_has_profile(struct tenant *tenant);
const struct limits *tenant_limits(struct tenant *tenant);

/* Fills in the question's time and profile, and asks. With no profile, everything is refused. */
void tenant_decide(struct tenant *tenant, struct question *question, const struct address *address,
                   struct decision *decision);

/* Returns as much of `amount` as the limits leave it. If that is less, says why. */
size_t tenant_take(struct tenant *tenant, enum measure measure, size_t amount,
                   struct shortfall *shortfall);
