/* One host name for each set of patterns that some name matches. */
#pragma once

#include "common/host.h"
#include "policy/review/trie.h"

struct names {
    struct trie trie;
    uint32_t root;
};

void names_init(struct names *names, struct effort *effort);
void names_free(struct names *names);

void names_add(struct names *names, struct slice pattern, uint32_t owner, bool wanted);

/* `owners` are those of the patterns that the name matches. */
typedef void name_visitor(const struct host *name, struct numbers owners, void *context);

/* It may leave out the names that match no wanted pattern. */
void names_explore(struct names *names, name_visitor *visit, void *context);
