/* A question as a person puts it, to `policy check` or in a policy's `tests`. */
#pragma once

#include "policy/decide.h"

/* Whatever is empty was left out. */
struct inquiry_words {
    struct slice method, url;
    struct slice address, country, asn, at;
    char dashes[3]; /* before those names in a message, if they were options */
};

struct inquiry {
    struct question question; /* the caller sets its profile, and its time unless `at` does */
    struct machine machine;   /* left empty: the answer is the same on any machine */
    struct atlas atlas;
    struct address address;
    bool has_address;
    struct error malformed; /* set if the proxy would refuse it before looking at any rule */
};

/* The words must outlive the inquiry, which must not be moved. Free it in any case. */
MUST_USE bool inquiry_read(struct inquiry *inquiry, const struct inquiry_words *words,
                           struct error *error);
void inquiry_free(struct inquiry *inquiry);

/* Appends to `message`, if that is given, a sentence that explains the decision. */
void inquiry_decide(const struct inquiry *inquiry, const struct policy *policy,
                    struct decision *decision, struct buffer *message);
