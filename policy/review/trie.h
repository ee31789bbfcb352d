/*
 * Many wildcard patterns as one automaton, over labels or over segments. A state is the set of
 * places that the parts so far have reached in the patterns. Texts that reach the same state match
 * the same patterns whatever follows them, so one of them can stand for all.
 */
#pragma once

#include "policy/review/effort.h"
#include "policy/review/numbering.h"

/* What no pattern can match any more. */
#define STATE_DEAD 0

enum trie_mark {
    MARK_WANTED = 1,  /* set on the way to a pattern that was added with it */
    MARK_CERTAIN = 2, /* set on such a pattern's final "**", which goes on matching */
};

struct trie_node {
    struct slice part;
    uint32_t first_child, next_sibling, span; /* `span` is the child for "**"; 0 is none */
    bool loops;
    unsigned marks;
    struct buffer shapes; /* the lengths around the "*" of each child that has one */
    struct buffer owners; /* of the patterns that end here */
};

struct trie {
    struct effort *effort;
    struct numbering edges; /* a parent and a part, numbered as the child is */
    struct buffer nodes;
    struct numbering states;
    struct numbering gists;
    struct buffer known_gists; /* two for each state, plus one; 0 until it is asked for */
    struct buffer key, reached;
};

void trie_init(struct trie *trie, struct effort *effort);
void trie_free(struct trie *trie);

/* Patterns under different roots have nothing to do with each other. */
uint32_t trie_new_root(struct trie *trie);

/* A pattern is added part by part. "**" is any number of parts, none included. */
uint32_t trie_extend(struct trie *trie, uint32_t node, struct slice part, unsigned marks);
void trie_finish(struct trie *trie, uint32_t node, uint32_t owner, unsigned marks);

/* These are for when every pattern has been added. */
uint32_t trie_start(struct trie *trie, uint32_t root);
uint32_t trie_step(struct trie *trie, uint32_t state, struct slice part);
unsigned trie_marks(const struct trie *trie, uint32_t state);

/* The same for states that have the same future; and with `by_owner`, the same owners now too. */
uint32_t trie_gist(struct trie *trie, uint32_t state, bool by_owner);

/* Each appends numbers: of the state's nodes at which patterns end, and of those nodes' owners. */
void trie_add_endings(const struct trie *trie, uint32_t state, struct buffer *endings);
void trie_add_owners(const struct trie *trie, struct numbers endings, struct buffer *owners);

static inline struct trie_node *trie_node(const struct trie *trie, uint32_t number)
{
    return &BUFFER_ITEMS(&trie->nodes, struct trie_node)[number];
}

static inline struct numbers trie_nodes_in(const struct trie *trie, uint32_t state)
{
    return numbers_in(numbering_key(&trie->states, state));
}
