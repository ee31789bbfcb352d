/*
 * Turns the paths that were seen with one method on one host into a few patterns, as they come.
 *
 * Like paths share a leaf of a tree, whose pattern has a "*" only where they differ. What is alike:
 *  - segments that are the same but for an id, a hash or a version. A read needs only one of
 *    them, and a write a crowd;
 *  - for reads alone, any siblings once they are a crowd.
 */
#pragma once

#include "policy/path.h"

#define LEARN_PATH_MAX 1024
#define LEARN_SEGMENTS_MAX 32
#define LEARN_CROWD 12
#define LEARN_PATTERNS_MAX 1000 /* in one tree */

struct branch;

/* All zeroes is empty. */
struct path_tree {
    struct branch *root;
    size_t leaves;
};

/* A pattern of a deny or ask rule, into which no "*" may reach. */
struct fence {
    struct slice as_sent, folded;
};

struct sighting {
    const struct path *path;
    uint64_t count;
    bool writes, has_secret;
    const struct buffer *fences; /* of struct fence */
};

struct learned_path {
    const char *pattern;
    uint64_t count;
    const char *example; /* a path that was seen */
};

/* Whether it is its own pattern, and within the limits above. */
bool path_is_learnable(const struct path *path);

/* Takes the memory that it needs out of `*room`. False if that or the tree runs out. */
MUST_USE bool path_tree_add(struct path_tree *tree, const struct sighting *sighting, size_t *room);

/* Appends a `struct learned_path` for each pattern, in order. They point into the tree. */
void path_tree_list(const struct path_tree *tree, struct buffer *out);
void path_tree_free(struct path_tree *tree);
