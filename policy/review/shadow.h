/* Finds the rules that could all be removed together without changing any decision. */
#pragma once

#include "policy/review/sweep.h"

struct standing {
    bool needed;           /* the caller may set this, for a rule that is to stay in any case */
    const struct rule *by; /* if it is not: one that decides where it matches, or NULL */
};

/*
 * The pair is of an empty policy and the one in question, and `standings` has one for each rule of
 * that. Of rules that say the same, the first is the one that is needed. False if it is too
 * complex.
 */
MUST_USE bool shadows_find(const struct pair *pair, struct standing *standings);
