/* The requests of an audit log, as questions that a policy can be asked again. It streams. */
#pragma once

#include "policy/decide.h"

/* All of it is valid only during the visit. */
struct recorded {
    struct question question;      /* with no profile or time set */
    const struct address *address; /* NULL if none was recorded */
    struct slice profile;
    int64_t time;
};

typedef void traffic_visitor(const struct recorded *recorded, void *context);

/* `path` may be "-". Lines that cannot be read are counted in `*skipped`. */
MUST_USE bool traffic_read(const char *path, traffic_visitor *visit, void *context,
                           uint64_t *skipped, struct error *error);
