/*
 * A kept policy: every text that went into one, in a single file that reads well and that loads as
 * the original did, with the same digest and the same names for its rules.
 *
 *     %ECLUSA policy DIGEST           no YAML parser accepts this, so none can read it otherwise
 *     === link NAME REAL-PATH         where a name led
 *     === text NAME LENGTH            then that many bytes, and a line ending
 *
 * The first text is the policy's own. In names, what is not plain is spelt "%NN".
 */
#pragma once

#include "policy/revision.h"

#define SUPPLEMENT_NAME "command line"

void kept_add_link(struct buffer *parts, const char *name, const char *real_path);
void kept_add_text(struct buffer *parts, const char *name, struct slice text);
void kept_format(struct buffer *out, struct digest digest, struct slice parts);

bool kept_is(struct slice text);

/* The digest that it claims. Only loading it shows that to be true. */
struct slice kept_digest(struct slice text);

struct kept {
    struct file_source source;
    const char *root;
    struct buffer supplements; /* of struct slice */
    struct buffer parts;
};

/* False if it is malformed. It points into `text`. Close it in any case. */
MUST_USE bool kept_open(struct kept *kept, struct slice text);
void kept_close(struct kept *kept);
