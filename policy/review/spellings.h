/*
 * One path for each way in which a set of patterns can take a path, in all of its readings at once.
 *
 * The readings can drift apart. A segment that a "*" matches as sent may fold into any number of
 * segments ("a%2Fb"), of which a ";" hides the last few from the refolded reading. So the search
 * runs an automaton for each reading, and tries inside a wild segment whatever the other two know.
 */
#pragma once

#include "policy/review/trie.h"

enum reading {
    READING_AS_SENT,
    READING_FOLDED,
    READING_REFOLDED,
    READING_COUNT
};

struct spellings {
    struct trie trie;
    uint32_t roots[READING_COUNT];
    bool any_restricts;
    bool all_wanted; /* the caller may set this */
};

struct path_pattern {
    struct slice as_sent, folded;
    uint32_t owner;
    bool restricts; /* it is a deny's or an ask's, so any one reading is enough */
    bool bars;      /* whatever it matches is refused */
    bool wanted;
};

void spellings_init(struct spellings *spellings, struct effort *effort);
void spellings_free(struct spellings *spellings);
void spellings_add(struct spellings *spellings, const struct path_pattern *pattern);

/* `owners` are those of the patterns that any reading matches. An odd path's readings differ. */
typedef void path_visitor(struct slice path, bool odd, struct numbers owners, void *context);

/* Odd paths come last. It may leave out those that match no wanted pattern. */
void spellings_explore(struct spellings *spellings, path_visitor *visit, void *context);
