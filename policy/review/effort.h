/*
 * Some policies take exponential time to compare, so the work is counted. A step is about what one
 * comparison of a pattern costs. Steps, unlike seconds, give the same answer on any machine.
 */
#pragma once

#include "common/base.h"

#define EFFORT_FULL ((int64_t)600 * 1000 * 1000)
#define EFFORT_BRIEF (EFFORT_FULL / 10) /* where the answer is only a courtesy */

/* For what is kept in memory, so that the limit bounds that too. */
#define EFFORT_OF_KEEPING ((size_t)100)

struct effort {
    int64_t left;
};

/* Says whether the work may go on. Once it says no, it always does. */
static inline bool effort_spend(struct effort *effort, size_t steps)
{
    effort->left -= (int64_t)steps;
    return effort->left >= 0;
}

/* For a case that no amount of work would settle. */
static inline void effort_give_up(struct effort *effort)
{
    effort->left = -1;
}
