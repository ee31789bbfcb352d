/*
 * All that the keeper takes from a worker or from the monitor comes in here. Both handle a
 * sandbox's bytes, so either may have been taken over, and may send anything, any number of times.
 * Whatever no sound one would do is a reason to kill it, and nothing after that is heard.
 */
#pragma once

#include "proxy/net/channel.h"

/* A batch of records, or a refusal with the longest path, fits with room to spare. */
#define WORKER_MESSAGE_MAX MIB

/* Of the answers to a worker's own messages that it has left unread. */
#define WORKER_UNREAD_MAX (16 * MIB)

/* Signing is slow, so after this many requests the rest of a worker's messages wait a turn. */
#define LEAVES_PER_TURN 16

struct hearing {
    struct channel channel;
    uint64_t synced; /* the last ticket that the worker has sent back */
    size_t unread;
    struct timer next_turn;
};

/* For a new worker, whose channel is open, and which is sent each ticket after `last_ticket`. */
void hearing_begin(struct hearing *hearing, uint64_t last_ticket);
void hearing_end(struct hearing *hearing); /* closes the channel; twice is harmless */

/*
 * Acts on what has come, and has the channel's owner posted again if some is left, which it never
 * is once the channel is broken. Returns NULL, or else ends the hearing and returns the offence.
 */
MUST_USE const char *hearing_take(struct hearing *hearing, uint64_t last_ticket);

/*
 * The monitor may ask one empty question, once it has read the last answer. That sets `*asked`,
 * which whoever answers clears. False if it has done anything else, or has gone.
 */
MUST_USE bool hearing_take_question(struct channel *monitor, bool *asked);
