/*
 * When many requests want a new connection to one origin, the first goes ahead and the rest wait a
 * moment. If the origin turns out to speak HTTP/2, they all share that connection.
 */
#pragma once

#include "common/table.h"
#include "proxy/worker/upstream.h"

#define SCOUT_WAIT_MAX SECOND
#define SCOUT_ROUNDS_MAX 4

/* All zeroes is one that has not set out. */
struct scout {
    enum {
        SCOUT_IDLE,
        SCOUT_AHEAD,
        SCOUT_WAITING
    } state;
    uint64_t origin;  /* a hash: two that are taken for one only wait in vain */
    unsigned rounds;  /* that it has waited */
    bool found_http2; /* the last that it waited for did */
    struct task *task;
    struct table_entry entry;
    LIST_HEAD(, scout) followers;
    LIST_ENTRY(scout) link;
};

/* Returns whether to dial now. If not, `task` is posted when the state is no longer SCOUT_WAITING.
 */
bool scout_set_out(struct scout *scout, const struct route *route, struct task *task);

/* Nobody waits for an origin that has been found to speak only HTTP/1.1. */
void scout_report_http1(const struct scout *scout);
void scout_report_http2(const struct scout *scout);

/* Those that find the new connection full already can share the next one. */
bool scout_may_wait_again(const struct scout *scout);
void scout_end(struct scout *scout);
