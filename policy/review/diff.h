/* What a sandbox can reach under one policy and not the other. docs/review.md has the format. */
#pragma once

#include "common/json.h"
#include "policy/policy.h"
#include "policy/review/effort.h"

/* A summary cuts a longer list short. */
#define SUMMARY_LIST_MAX 5

/* The key under which a change has its rule's position in its policy, for lint. */
#define DIFF_RULE_INDEX "rule_index"

/*
 * Returns {"complete", "profiles", "changes"}, with the gravest change first. A change that is the
 * same in several profiles stands once, and lists them under "profiles". If the effort does not
 * suffice, "complete" is false: the changes that are there are true, and there may be more.
 */
json_t *diff_policies(const struct policy *old, const struct policy *fresh, int64_t now,
                      int64_t effort);

/*
 * For an edit or a reload: the same with less effort, and with only the main fields of the first
 * changes. The number of the rest is under "omitted".
 */
json_t *diff_briefly(const struct policy *old, const struct policy *fresh);
