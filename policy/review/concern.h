/* The rules that have something to say about a host and port, whether or not they decide. */
#pragma once

#include "policy/decide.h"

struct concern {
    const struct rule *rule;
    uint32_t host; /* its entry in the table of hosts */
    bool applies;  /* it has not expired, and covers the method */
};

/* Appends a `struct concern` for each rule that names them in the question's profile. */
void concern_find(const struct policy *policy, const struct question *question, struct buffer *out);

/* For a question that has no overrides of its method. */
bool rule_covers_method(const struct policy *policy, const struct rule *rule,
                        const struct question *question);
