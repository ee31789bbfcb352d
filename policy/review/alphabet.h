/*
 * One part for each way in which the next part can fare in some states of a trie. What decides is
 * whether it is one of their literal parts, and else which is the longest of their prefixes and of
 * their suffixes that it has, and whether those overlap.
 */
#pragma once

#include "policy/review/trie.h"

struct letter {
    struct slice text;

    /* An open one stands for all with this prefix and suffix, and anything unheard of between. */
    bool open;
    size_t prefix, suffix;
    bool crowded; /* a longer prefix starts with this one */
};

struct alphabet {
    struct buffer letters;
    struct numbering texts;
};

/* Only parts that start with `start` are given. `alphabet` is all zeroes. */
void alphabet_make(struct alphabet *alphabet, const struct trie *trie, struct numbers states,
                   struct slice start);
void alphabet_free(struct alphabet *alphabet);

#define LETTERS_FOREACH(each, alphabet) \
    BUFFER_FOREACH(const struct letter, each, &(alphabet)->letters)
