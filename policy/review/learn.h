/*
 * Proposes the narrowest sensible rules for the recorded requests that a policy does not allow.
 * A hostile sandbox chose the log's words, so they reach a rule only where they mean themselves.
 */
#pragma once

#include "policy/policy.h"
#include "policy/review/traffic.h"

#include <jansson.h>

struct curriculum {
    struct traffic_logs logs;
    const struct policy *policy;
    const char *source;  /* the policy's name */
    const char *profile; /* the only one to learn, or NULL */
    int64_t now;
};

/* Returns the proposal, as docs/review.md describes it for --json. Every string is printable. */
MUST_USE json_t *learn_from_traffic(const struct curriculum *curriculum, struct error *error);

/* Appends the proposal as a policy file. */
void learn_format(const json_t *proposal, struct buffer *out);
