/* What a reviewer should know about one policy. docs/review.md lists the checks. */
#pragma once

#include "common/host.h"
#include "common/json.h"
#include "policy/policy.h"

enum level {
    LEVEL_NOTE,
    LEVEL_WARNING,
    LEVEL_ERROR,
};

const char *level_name(enum level level);

struct lint_options {
    int64_t now;
    bool strict;
    const char *const *logs; /* with none, rules are not checked for use */
    size_t log_count;
    const char *(*service_at)(const struct host *); /* that takes a key there, or NULL */
};

/*
 * Returns {"complete", "findings"}, with the gravest finding first, or NULL if a log cannot be
 * read. If "complete" is false the policy is too complex, and there may be more. `*unreadable`
 * is how many lines of the logs were skipped.
 */
MUST_USE json_t *lint_policy(const struct policy *policy, const struct lint_options *options,
                             uint64_t *unreadable, struct error *error);

/* What a finding with this code means, in general. */
const char *lint_meaning(const char *code);
