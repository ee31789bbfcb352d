/*
 * The requests that wait for a person, and the approvals that stand. Both are this instance's, and
 * are kept only in memory. A worker times its own requests out, and reports each that it settles.
 */
#pragma once

#include "common/json.h"
#include "proxy/net/channel.h"

#define WAITING_MAX 256
#define WAITING_PER_SANDBOX_MAX 16
#define STANDING_MAX 256
#define STANDING_TIME_MAX (7 * DAY)

/* For ASK_APPROVAL and REPORT_SETTLED. False if the message is malformed. */
MUST_USE bool approvals_hear_petition(struct channel *worker, struct slice message);
MUST_USE bool approvals_hear_settled(struct channel *worker, struct slice message);

void approvals_forget_worker(const struct channel *worker);
void approvals_forget_sandbox(const char *name);

/* Ends the standing approvals whose rules the policy in force no longer has as they were. */
void approvals_review(void);

size_t approvals_waiting(void);
json_t *approvals_describe(void);

enum approval_result {
    APPROVAL_DONE,
    APPROVAL_UNKNOWN,
    APPROVAL_NO_ROOM, /* for one more that stands */
};

/*
 * `term` is how long the approval is to stand, or 0. Denying one that stands withdraws it. Once it
 * is done, `*described` is what was answered.
 */
MUST_USE enum approval_result approvals_allow(struct slice id, int64_t term, uid_t actor,
                                              json_t **described);
MUST_USE enum approval_result approvals_deny(struct slice id, uid_t actor, json_t **described);

/* doorbell.c */

/* Tells a run's user that a request waits, in a way that suits what is on their terminal. */
void doorbell_ring(void);
