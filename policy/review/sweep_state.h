/* What the two halves of the sweep share. */
#pragma once

#include "policy/review/sweep.h"

struct sweep {
    struct sample sample; /* filled in further at each level */
    struct spots spots;
    sample_visitor *visit;
    void *context;

    bool drops_answers; /* a denied range is suspect, and that bears on every name */
    bool wants_group;

    uint16_t port, plain_port; /* of one kind; the second is the better example for plain HTTP */
    bool may_tunnel;
};

/* Also false once the effort has run out. */
bool sweep_has_suspect(const struct sweep *sweep, struct numbers entries);

/* Goes on from `sample.by_port`. */
void sweep_requests(struct sweep *sweep);
