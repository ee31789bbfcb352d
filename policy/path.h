/*
 * The two readings of a path. Origins disagree on what a path means, so an allow rule must match
 * both, and a deny or ask rule either. Patterns are read in the same two ways as requests.
 */
#pragma once

#include "common/buffer.h"

struct path {
    /* Unreserved characters decoded, and nothing else changed but the spelling of escapes. */
    struct buffer as_sent;

    /*
     * Decoded twice, with backslash as slash, ";parameters" and "." segments dropped, slashes
     * merged and trimmed from the end, and in lower case.
     */
    struct buffer folded;

    /*
     * Servlet containers drop parameters before they decode, so "/a;x%2Fy/b" is "/a/b" to them.
     * This is the path folded after that, for deny and ask. It is only made if there is a ";".
     */
    struct buffer refolded;
    bool has_parameters;

    bool climbs; /* the folded path has a ".." segment */
};

void path_read(struct path *path, struct slice text);
void path_free(struct path *path);

/* Whether its reading as sent, written into a rule, would stand for this path and no other. */
bool path_is_its_own_pattern(const struct path *path);
