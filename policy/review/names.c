#include "policy/review/names.h"

#include "policy/address_class.h"
#include "policy/review/alphabet.h"

/* Tried first, since the search would give a name with no dot for "**". */
#define PLAINEST_NAME "any.example"

/* A state, and a name that reaches it. */
struct lead {
    uint32_t state, name;
};

struct search {
    struct trie *trie;
    struct numbering states, endings, names;
    struct buffer leads;
    name_visitor *visit;
    void *context;
};

static void search_free(struct search *search)
{
    numbering_free(&search->states);
    numbering_free(&search->endings);
    numbering_free(&search->names);
    buffer_free(&search->leads);
}

static uint32_t extend(struct names *names, struct slice pattern, unsigned marks)
{
    uint32_t node = names->root;
    for (struct slice label; slice_next_back(&pattern, '.', &label);) {
        if (slice_is(label, "**")) /* in a name it is one label or more */
            node = trie_extend(&names->trie, node, SLICE("*"), marks);
        node = trie_extend(&names->trie, node, label, marks);
    }
    return node;
}

void names_init(struct names *names, struct effort *effort)
{
    trie_init(&names->trie, effort);
    names->root = trie_new_root(&names->trie);
    /* These are refused whatever they match, so none may stand for other names. */
    for (const char *const *name = metadata_names; *name; name++)
        extend(names, slice_of(*name), 0);
}

void names_free(struct names *names)
{
    trie_free(&names->trie);
}

void names_add(struct names *names, struct slice pattern, uint32_t owner, bool wanted)
{
    unsigned marks = wanted ? MARK_WANTED : 0;
    trie_finish(&names->trie, extend(names, pattern, marks), owner, marks);
}

static void offer(struct search *search, uint32_t state, struct slice text)
{
    SCOPED_BUFFER(endings);
    SCOPED_BUFFER(owners);
    struct host name;
    trie_add_endings(search->trie, state, &endings);
    if (!buffer_length(&endings) || name_is_metadata(text) ||
        numbering_find(&search->endings, buffer_slice(&endings)) != UNNUMBERED)
        return;
    if (!host_parse(text, &name, &(struct error){{0}}) || name.literal) {
        /* It is too long or ends in a number, and another name might not be. */
        effort_give_up(search->trie->effort);
        return;
    }
    numbering_add(&search->endings, buffer_slice(&endings));
    trie_add_owners(search->trie, NUMBERS_OF(&endings), &owners);
    search->visit(&name, NUMBERS_OF(&owners), search->context);
}

static void follow(struct search *search, struct lead from, const struct letter *letter)
{
    struct lead lead = {trie_step(search->trie, from.state, letter->text), 0};
    if (!(trie_marks(search->trie, lead.state) & MARK_WANTED) ||
        !numbering_is_news(&search->states, SLICE_OF_BYTES(lead.state)))
        return;

    SCOPED_BUFFER(text);
    struct slice rest = numbering_key(&search->names, from.name);
    buffer_printf(&text, "%.*s%s%.*s", SLICE_ARGS(letter->text), rest.length ? "." : "",
                  SLICE_ARGS(rest));
    lead.name = numbering_add(&search->names, buffer_slice(&text));
    BUFFER_PUSH(&search->leads, lead);
    offer(search, lead.state, buffer_slice(&text));
}

void names_explore(struct names *names, name_visitor *visit, void *context)
{
    struct trie *trie = &names->trie;
    CLEANUP(search_free) struct search search = {.trie = trie, .visit = visit, .context = context};
    struct lead start = {trie_start(trie, names->root), numbering_add(&search.names, SLICE(""))};
    BUFFER_PUSH(&search.leads, start);

    uint32_t plainest = start.state;
    for (struct slice rest = SLICE(PLAINEST_NAME), label; slice_next_back(&rest, '.', &label);)
        plainest = trie_step(trie, plainest, label);
    offer(&search, plainest, SLICE(PLAINEST_NAME));

    for (size_t i = 0; i < BUFFER_COUNT(&search.leads, struct lead); i++) {
        struct lead lead = BUFFER_ITEMS(&search.leads, struct lead)[i];
        CLEANUP(alphabet_free) struct alphabet alphabet = {0};
        alphabet_make(&alphabet, trie, (struct numbers){&lead.state, 1}, SLICE(""));
        LETTERS_FOREACH(letter, &alphabet)
            if (effort_spend(trie->effort, 1))
                follow(&search, lead, letter);
        if (!effort_spend(trie->effort, 1))
            return;
    }
}
