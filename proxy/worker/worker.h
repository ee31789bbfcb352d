/* A worker: the process that handles sandboxes' bytes. */
#pragma once

#include "policy/address_class.h"
#include "policy/geo.h"
#include "policy/policy.h"
#include "proxy/net/channel.h"
#include "proxy/net/slots.h"
#include "proxy/worker/protocol.h"
#include "secrets/secret.h"

/* What the keeper has told this process. */
extern struct worker {
    struct channel keeper;
    struct worker_settings settings;
    size_t number;             /* among the workers */
    struct counters *counters; /* its own, of `crew` */
    struct slots crew, accounts, stand_ins;
    struct machine machine;
    struct policy *policy;
    const struct atlas *atlas;   /* NULL if there is no geo database */
    uint64_t policies;           /* how many it has had */
    struct buffer policy_option; /* what the operator gave as --policy, if anything */
    struct secrets secrets;
    struct buffer parent_login; /* out of `secrets`, and so of any rule's reach */
    bool draining;
} worker;

/* Acts on a message from the keeper. After a failure, the worker must not serve. */
MUST_USE bool worker_obey(const struct message *message, struct error *error);

/* Serves until the keeper says to stop, or is gone. Returns the exit status. */
int worker_main(void);
