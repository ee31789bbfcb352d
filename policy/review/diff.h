/* What a sandbox can reach under one policy and not under the other. docs/review.md has the format.
 */
#pragma once

#include "common/json.h"
#include "policy/policy.h"
#include "policy/review/effort.h"

/*
 * Returns {"complete", "profiles", "changes"}, with the gravest change first. A change that is the
 * same in several profiles stands once, and lists them under "profiles". If the effort does not
 * suffice, "complete" is false: the changes that are there are true, and there may be more.
 */
json_t *diff_policies(const struct policy *old, const struct policy *fresh, int64_t now,
                      int64_t effort);

/* Keeps only the first changes, and says under "omitted" how many more there were. */
void diff_shorten(json_t *diff, size_t most);
