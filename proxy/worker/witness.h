/*
 * Counts what a worker does, for the metrics, and tells the keeper of incidents. The first of a
 * kind for a sandbox goes at once, and its repeats as one message in each WITNESS_INTERVAL.
 *
 * Where the policy says to pause, the tenant admits nothing more from that moment. The keeper then
 * makes the pause whole. A tenant may be NULL.
 */
#pragma once

#include "proxy/worker/record.h"
#include "proxy/worker/tenant.h"

#define WITNESS_INTERVAL 250

/* Once for each request, tunnel or refused connection, with its last record. */
void witness_end(struct tenant *tenant, const struct record *record);

/* As soon as a reply has had secrets masked. `secrets` are names, separated by commas. */
void witness_echoes(struct tenant *tenant, const struct authority *to, struct slice secrets,
                    unsigned count);

/* When the worker has no room for more clients. */
void witness_overload(void);

/* Sends the repeats that are waiting. */
void witness_flush(void);
