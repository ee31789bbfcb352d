/* A policy's `tests`: requests, each with the decision that its author expects. */
#pragma once

#include "policy/inquiry.h"
#include "policy/yaml.h"

/* Reads the list. `profile` is the one that the file is included for, and each test's default. */
MUST_USE bool tests_read(struct draft *draft, const struct node *list, struct span file,
                         uint32_t profile, struct error *error);

/*
 * Fills in an inquiry, as `inquiry_read` does, and its profile too. That may be missing, since any
 * of a policy's files can add one.
 */
MUST_USE bool test_inquire(const struct policy *policy, const struct policy_test *test,
                           struct inquiry *inquiry, struct error *error);

bool test_is_met(const struct policy *policy, const struct policy_test *test,
                 const struct decision *decision);
