/*
 * Something that a worker has seen and the operator may want to hear of, as it travels to the
 * keeper. Of all that a sandbox sent, it holds only a host in its canonical form.
 */
#pragma once

#include "common/alert_kind.h"
#include "common/grant.h"
#include "common/host.h"
#include "common/reason.h"

struct incident {
    enum alert_kind kind; /* ALERT_REFUSALS is any refusal: the keeper finds the bursts */
    uint32_t count;       /* the rest describes the last of them */
    bool paused;          /* the policy says to pause for it, and the worker has begun to */
    enum reason reason;
    char sandbox[IDENTIFIER_MAX + 1], secret[IDENTIFIER_MAX + 1]; /* either may be empty */
    struct authority to;                                          /* its port is 0 if unknown */
};

/* Whether a request that ends for this reason is an incident of that kind. It can be of two. */
bool incident_arises(enum alert_kind kind, enum reason reason);

void incident_export(const struct incident *incident, struct buffer *out);

/* False unless every field is one that a worker could have meant. */
MUST_USE bool incident_import(struct incident *incident, struct slice message);

/* Appends "api.example:443 (not_allowed)", or as much of that as is known. */
void incident_describe(const struct incident *incident, struct buffer *out);
