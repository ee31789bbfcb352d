/*
 * Asks two policies every question on which they could differ.
 *
 * There are endless requests, but a finite list of rules can tell only so many kinds apart. The
 * sweep takes one host of each kind, then among the entries that match it one address of each kind,
 * and so on through profile, port, method, path, place and time, and stops wherever no suspect is
 * left. The proxy's own decision answers each question, so nothing here knows what a rule means.
 */
#pragma once

#include "policy/review/spots.h"

/* One question, and both answers. All of it is valid only during the visit. */
struct sample {
    const struct pair *pair;
    struct effort *effort;
    struct question question;
    struct atlas atlas;
    struct slice path;             /* as it would be sent */
    const struct address *address; /* NULL for the decision on the name alone */
    bool private;
    struct numbers profiles;        /* of the pair, in all of which this holds */
    struct numbers countries, asns; /* for which the supposed ones stand; see places.h */
    bool other_methods;             /* the method stands for all that no entry names */
    bool odd_path;                  /* its readings differ */

    /* The entries that match the host; then the port too, and the method; and then the path. */
    struct numbers by_host, by_port, by_method, entries;

    struct decision decisions[SIDE_COUNT];
    const struct decision *earlier; /* both, before the last expiry; NULL if the time is now */
};

/* Returning true asks for the same question at the other addresses that are denied in this way. */
typedef bool sample_visitor(const struct sample *sample, void *context);

/* False if the pair is too complex for the effort, in which case some questions went unasked. */
MUST_USE bool sweep_pair(const struct pair *pair, struct effort *effort, sample_visitor *visit,
                         void *context);

/* Asks one side, with only `entries` to go by. */
void sample_decide(const struct sample *sample, enum side side, struct numbers entries,
                   struct decision *decision);

bool sample_matches_alone(const struct sample *sample, const uint32_t *entry);

/* gain.c: whether a request fares alike under both, whichever rules say so. */
bool decisions_agree(const struct decision *a, const struct decision *b);
