/* A `limits` mapping, as a policy and a declared sandbox have it. */
#pragma once

#include "common/limits.h"
#include "policy/yaml.h"

struct written_limit {
    struct limit limit;
    unsigned line;
};

/* Appends a `struct written_limit` for each amount. */
MUST_USE bool node_to_limits(const struct node *mapping, struct buffer *out, struct error *error);
