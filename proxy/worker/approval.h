/*
 * A request that an ask rule holds, until a person answers. The keeper has the queue and the
 * standing approvals, so it is asked about each such request.
 *
 * Nothing more is read from the client meanwhile, and nothing is looked up or dialled. An approval
 * only turns "ask" into "allow": the exchange then goes through its stages as any other does.
 */
#pragma once

#include "policy/decide.h"
#include "proxy/worker/record.h"

struct exchange;
struct approval; /* an exchange has one only from when it is held */

/* Makes an ask verdict an allow, if the exchange was approved on the terms that hold now. */
void approval_apply(struct exchange *exchange, struct decision *decision);

/* Both ignore NULL. Freeing one that waits takes it out of the keeper's queue. */
void approval_describe(const struct approval *approval, struct record *record);
void approval_free(struct approval *approval);

/* Has each that waits look again, since the policy has changed or the worker drains. */
void approvals_wake(void);

/* For TELL_ANSWER and TELL_WITHDRAWAL. */
void approvals_take_answer(struct slice message);
void approvals_take_withdrawal(struct slice id);
