/* What the two halves of the sweep share. */
#pragma once

#include "policy/review/sweep.h"

struct found_path {
    struct slice path, owners; /* the second holds the numbers of entries */
    bool odd;
};

/* The searches for paths that have been made lately. */
struct path_memory {
    struct numbering searches, texts;
    struct buffer spans; /* of `paths`, one for each search */
    struct buffer paths;
};

struct sweep {
    struct sample sample; /* filled in further at each level */
    struct spots spots;
    sample_visitor *visit;
    void *context;

    bool drops_answers; /* a denied range is suspect, and that bears on every name */
    bool wants_group;

    uint16_t port, plain_port; /* of one kind; the second is the better example for plain HTTP */
    bool may_tunnel;
    struct path_memory path_memory;
};

/* Also false once the effort has run out. */
bool sweep_has_suspect(const struct sweep *sweep, struct numbers entries);

/* Goes on from `sample.by_port`. */
void sweep_requests(struct sweep *sweep);
void sweep_forget_paths(struct sweep *sweep);
