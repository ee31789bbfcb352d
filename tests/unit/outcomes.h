/* Tables of rules, requests and outcomes, for the tests of the decision. */
#pragma once

#include "policy/decide.h"
#include "tests/unit/unit.h"

/* An item of `allow`, `ask` or `deny`, in YAML. */
struct written_rule {
    const char *kind, *text;
};

/*
 * A request is "METHOD URL", perhaps with header lines after it. The outcome is "allow" or a reason
 * code, then "tunnel" or the secrets ("?" if optional), then any `own_credential` but the default.
 */
struct row {
    const char *request, *outcome;
    const char *address, *time, *profile;
    struct place place; /* of the address */
};

/* Fails the test unless the text loads. */
struct policy *a_policy(const char *text);

void expect_outcome(const struct policy *policy, const struct row *row);

/* Order never matters, so every table is tried on several orders of its rules. */
void expect_in_any_order(const struct written_rule *rules, size_t rule_count,
                         const struct row *rows, size_t row_count);

#define EXPECT_IN_ANY_ORDER(rules, rows) \
    expect_in_any_order(rules, COUNT_OF(rules), rows, COUNT_OF(rows))
