/* Recognises a rule from one policy to the next, though it has moved or been renamed. */
#pragma once

#include "policy/image.h"

/* Of what it matches and grants, and for which profile. Not of its name, notes or expiry. */
uint64_t rule_fingerprint(const struct policy *policy, const struct rule *rule);
