/*
 * The alerts that one destination has yet to be given. Those of one kind, sandbox and secret are a
 * group, with a count. A kind has at most OUTBOX_GROUPS_MAX groups, and one more for all others, so
 * the memory is bounded, nothing goes uncounted, and a flood of one kind hides no other.
 *
 * All zeroes is an empty outbox. Times called `now` are on the steady clock.
 */
#pragma once

#include "common/alert_kind.h"
#include "common/grant.h"
#include "common/json.h"

#define OUTBOX_GROUPS_MAX 20
#define OUTBOX_LINES_MAX 5 /* for each kind in a message's text; its `alerts` has them all */
#define ALERT_DETAIL_MAX 400

struct alert {
    enum alert_kind kind;
    const char *sandbox, *secret; /* either may be NULL or empty */
    struct slice detail;          /* any bytes */
    uint64_t count;
};

struct outbox {
    struct buffer groups;
};

void outbox_add(struct outbox *outbox, struct alert alert, int64_t now);
void outbox_free(struct outbox *outbox);

/* When a group can next be taken, or NEVER. */
int64_t outbox_next_due(const struct outbox *outbox);

/* How many events have not been delivered, those on their way included. */
uint64_t outbox_count(const struct outbox *outbox);

/* Makes a message for Slack of the groups that are due. Then confirm them, or put them back. */
json_t *outbox_take(struct outbox *outbox, int64_t now, const char *machine);

/* The groups that were taken are not due again before `quiet_until`, unless they are urgent. */
void outbox_confirm(struct outbox *outbox, int64_t quiet_until);
void outbox_put_back(struct outbox *outbox);
