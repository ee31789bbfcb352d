/*
 * Renews a stored secret from its source. Each secret has a note in the home, which is both the
 * lock that lets one process ask at a time and the schedule that all instances keep to.
 */
#pragma once

#include "secrets/fetch.h"
#include "secrets/keyring.h"
#include "secrets/secret.h"

/* It holds no secret, and losing it only brings a fetch forward. */
struct renewal {
    int64_t source; /* the `since` of the one that it is about */
    int64_t tried, next;
    uint32_t failures; /* in a row */
    uint32_t stored;   /* the version that this very call stored, or 0 */
    struct error failure;
};

/* Counts the failure whose message is in place, and backs off. */
void renewal_fail(struct renewal *renewal, const struct secret *secret);

/*
 * Fetches and stores a value if one is due, and brings `renewal` up to date in any case. It blocks.
 * With `impatient`, a failing source is tried without waiting out its back-off.
 */
void secret_renew(const char *home, const struct keyring *keyring, const struct secret *secret,
                  const struct fetcher *fetcher, bool impatient, struct renewal *renewal);
