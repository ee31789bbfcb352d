/*
 * What a person who checks is told beyond the decision. The proxy never comes here: this reads the
 * whole policy, and speaks of rules that a sandbox has no business knowing.
 */
#pragma once

#include "policy/inquiry.h"

/*
 * Appends a sentence, if there is more to say. For a host and port that no rule covers, it is about
 * the rule that comes nearest, which is then returned.
 */
const struct rule *hint_give(const struct policy *policy, const struct inquiry *inquiry,
                             const struct decision *decision, struct buffer *out);

/* The facts that the decision took from the databases, or would have if there were any. */
fact_set hint_facts_wanted(const struct inquiry *inquiry, const struct decision *decision);
