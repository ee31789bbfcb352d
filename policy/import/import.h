/*
 * Converts another tool's allowlist into a policy that is never wider than it. An allow that cannot
 * be said exactly is narrowed or dropped, a deny is widened, and either is listed as an omission.
 * No secret's value is copied, to the policy or to a message. It reads nothing but its argument.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define IMPORT_SIZE_MAX (8 * MIB)

struct import_request {
    const char *file; /* for messages */
    struct slice bytes;
    const char *format; /* NULL to recognise it */

    /* The known service whose key is usually in this variable, or NULL. */
    const char *(*service_of_variable)(struct slice variable);
};

struct omission {
    unsigned line, column;
    const char *message; /* one line of printable ASCII */
};

/* All zeroes is an empty one. */
struct import {
    const char *format;
    const char *warning;     /* about the whole result, or NULL */
    struct buffer policy;    /* text that has been seen to load */
    struct buffer omissions; /* of struct omission, in the file's order */
    struct buffer commands;  /* of char *: those that store the secrets which the policy names */
    struct buffer memory;    /* of void *: what the strings above live in */
};

/* Free the result in any case. */
MUST_USE bool import_convert(const struct import_request *request, struct import *result,
                             struct error *error);
void import_free(struct import *result);
