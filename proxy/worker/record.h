/*
 * Audit records on their way to the keeper. One goes at once when the worker is quiet; under load
 * they go in batches, none waiting longer than RECORD_DELAY_MAX.
 */
#pragma once

#include "common/host.h"
#include "common/reason.h"
#include "policy/geo.h"
#include "proxy/net/parent.h"
#include "proxy/worker/identity.h"

#define RECORD_DELAY_MAX 20

/* Whatever is NULL, empty or zero is left out. No header's value and no query has a place here. */
struct record {
    const char *kind;
    uint64_t id;
    int64_t began; /* by clock_steady */
    const struct sandbox *sandbox;
    const struct peer *peer;
    struct slice method, path;
    const char *scheme;
    const struct authority *to;
    const char *decision;
    enum reason reason;
    struct slice rule, secret;
    struct slice approval, approved_by, denied_by;
    uint32_t secret_version;
    unsigned masked;
    const struct address *address;
    struct place place;
    const struct parent *parent;
    unsigned status;
    bool ended; /* so it has bytes and a duration */
    uint64_t bytes_up, bytes_down;
    const char *policy;
};

void records_open(void);
uint64_t record_new_id(void);

/* Refusals for REASON_AUDIT_UNAVAILABLE are only counted, and later become one record. */
void record_write(const struct record *record);
void records_flush(void);

/* While false, no request may start. */
bool records_are_kept(void);
void records_set_writable(bool writable);
