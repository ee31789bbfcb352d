/* Lets only so many parties at a time do something, and the rest in the order that they came. */
#pragma once

#include "proxy/net/loop.h"

struct turnstile {
    size_t room;
    TAILQ_HEAD(, turn) queue;
};

/* All zeroes is one that has not been asked for. */
struct turn {
    struct turnstile *turnstile;
    bool waiting;
    struct task *task;
    TAILQ_ENTRY(turn) link;
};

void turnstile_init(struct turnstile *turnstile, size_t room);

/* Whether it is this party's turn. If not, `task` is posted when it is, and then asks again. */
MUST_USE bool turn_take(struct turn *turn, struct turnstile *turnstile, struct task *task);

/* Gives up the turn, or the place in the queue. */
void turn_end(struct turn *turn);
