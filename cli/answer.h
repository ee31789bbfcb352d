/* The answer to one inquiry, as `policy check` and `policy test` give it. */
#pragma once

#include "cli/command.h"
#include "policy/geo_db.h"
#include "policy/inquiry.h"

/* What inquiries are put to. */
struct oracle {
    char *source;
    struct policy *policy;
    uint32_t profile; /* the one that was given, or the default one */
    struct geo_dbs dbs;
    fact_set facts; /* that the databases hold */
};

/* Loads the policy that the options name, and the databases. Close it in any case. */
MUST_USE bool oracle_open(struct oracle *oracle, struct invocation *invocation,
                          struct strings geo_dbs);
void oracle_close(struct oracle *oracle);

/* Decides, and returns the description that docs/policy.md has for `policy check --json`. */
json_t *oracle_ask(const struct oracle *oracle, struct inquiry *inquiry, struct decision *decision);

/* Prints the verdict and its explanation, each line after `indent`. */
void print_answer(enum verdict verdict, const json_t *answer, const char *indent);
