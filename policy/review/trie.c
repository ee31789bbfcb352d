#include "policy/review/trie.h"

#define STEP_EFFORT 5

struct shape {
    size_t prefix, suffix;
};

/* The key of the edge from `parent` by a part that is given in up to three pieces. */
static struct slice edge(struct trie *trie, uint32_t parent, struct slice first, bool wild,
                         struct slice last)
{
    buffer_truncate(&trie->key, 0);
    BUFFER_PUSH(&trie->key, parent);
    buffer_add(&trie->key, first);
    buffer_add_char(&trie->key, wild ? '*' : '\0');
    buffer_add(&trie->key, last);
    buffer_add_char(&trie->key, (char)wild);
    return buffer_slice(&trie->key);
}

static uint32_t add_node(struct trie *trie, struct slice key, size_t part_length)
{
    uint32_t number = numbering_add(&trie->edges, key);
    struct slice kept = slice_after(numbering_key(&trie->edges, number), sizeof number);
    struct trie_node node = {.part = slice_first(kept, part_length)};
    BUFFER_PUSH(&trie->nodes, node);
    return number;
}

uint32_t trie_new_root(struct trie *trie)
{
    uint32_t number = numbering_count(&trie->edges);
    return add_node(trie, SLICE_OF_BYTES(number), 0);
}

void trie_init(struct trie *trie, struct effort *effort)
{
    *trie = (struct trie){.effort = effort};
    trie_new_root(trie); /* so that no other node is 0 */
    numbering_add(&trie->states, SLICE(""));
}

void trie_free(struct trie *trie)
{
    for (uint32_t i = 0; i < numbering_count(&trie->edges); i++) {
        buffer_free(&trie_node(trie, i)->shapes);
        buffer_free(&trie_node(trie, i)->owners);
    }
    numbering_free(&trie->edges);
    numbering_free(&trie->states);
    numbering_free(&trie->gists);
    buffer_free(&trie->known_gists);
    buffer_free(&trie->nodes);
    buffer_free(&trie->key);
    buffer_free(&trie->reached);
}

static void note_shape(struct trie_node *node, struct shape shape)
{
    const struct shape *known = BUFFER_ITEMS(&node->shapes, struct shape);
    for (size_t i = 0; i < BUFFER_COUNT(&node->shapes, struct shape); i++)
        if (known[i].prefix == shape.prefix && known[i].suffix == shape.suffix)
            return;
    BUFFER_PUSH(&node->shapes, shape);
}

uint32_t trie_extend(struct trie *trie, uint32_t node, struct slice part, unsigned marks)
{
    struct slice prefix, suffix;
    bool wild = slice_cut(part, '*', &prefix, &suffix);
    struct slice key = edge(trie, node, prefix, wild, wild ? suffix : SLICE(""));
    uint32_t child = numbering_find(&trie->edges, key);
    effort_spend(trie->effort, STEP_EFFORT);
    if (child == UNNUMBERED) {
        child = add_node(trie, key, part.length);
        struct trie_node *parent = trie_node(trie, node);
        if (slice_is(part, "**")) {
            parent->span = child;
            trie_node(trie, child)->loops = true;
        } else {
            trie_node(trie, child)->next_sibling = parent->first_child;
            parent->first_child = child;
            if (wild)
                note_shape(parent, (struct shape){prefix.length, suffix.length});
        }
    }
    trie_node(trie, node)->marks |= marks & MARK_WANTED;
    return child;
}

void trie_finish(struct trie *trie, uint32_t node, uint32_t owner, unsigned marks)
{
    struct trie_node *last = trie_node(trie, node);
    last->marks |= last->loops ? marks : marks & MARK_WANTED;
    numbers_add(&last->owners, owner);
}

static void reach(struct trie *trie, uint32_t node)
{
    for (; node && node != UNNUMBERED; node = trie_node(trie, node)->span)
        numbers_add(&trie->reached, node);
}

static uint32_t state_reached(struct trie *trie)
{
    uint32_t known = numbering_count(&trie->states);
    numbers_settle(&trie->reached);
    uint32_t state = numbering_add(&trie->states, buffer_slice(&trie->reached));
    if (state == known)
        effort_spend(trie->effort, EFFORT_OF_KEEPING + buffer_length(&trie->reached));
    buffer_truncate(&trie->reached, 0);
    return state;
}

uint32_t trie_start(struct trie *trie, uint32_t root)
{
    reach(trie, root);
    return state_reached(trie);
}

static void step_from(struct trie *trie, uint32_t from, struct slice part)
{
    const struct trie_node *node = trie_node(trie, from);
    const struct shape *shapes = BUFFER_ITEMS(&node->shapes, struct shape);
    size_t shape_count = BUFFER_COUNT(&node->shapes, struct shape);
    effort_spend(trie->effort, STEP_EFFORT * (1 + shape_count));
    if (node->loops)
        reach(trie, from);
    if (node->first_child)
        reach(trie, numbering_find(&trie->edges, edge(trie, from, part, false, SLICE(""))));
    for (size_t i = 0; i < shape_count; i++) {
        if (shapes[i].prefix + shapes[i].suffix > part.length)
            continue;
        struct slice prefix = slice_first(part, shapes[i].prefix),
                     suffix = slice_after(part, part.length - shapes[i].suffix);
        uint32_t child = numbering_find(&trie->edges, edge(trie, from, prefix, true, suffix));
        if (child != node->span)
            reach(trie, child);
    }
}

uint32_t trie_step(struct trie *trie, uint32_t state, struct slice part)
{
    if (state == STATE_DEAD)
        return state;
    struct numbers nodes = trie_nodes_in(trie, state);
    for (size_t i = 0; i < nodes.count; i++)
        step_from(trie, nodes.items[i], part);
    return state_reached(trie);
}

unsigned trie_marks(const struct trie *trie, uint32_t state)
{
    struct numbers nodes = trie_nodes_in(trie, state);
    unsigned marks = 0;
    for (size_t i = 0; i < nodes.count; i++)
        marks |= trie_node(trie, nodes.items[i])->marks;
    return marks;
}

uint32_t trie_gist(struct trie *trie, uint32_t state, bool by_owner)
{
    size_t at = 2 * (size_t)state + by_owner;
    while (BUFFER_COUNT(&trie->known_gists, uint32_t) <= at)
        numbers_add(&trie->known_gists, 0);
    uint32_t *known = BUFFER_ITEMS(&trie->known_gists, uint32_t) + at;
    if (*known)
        return *known - 1;

    SCOPED_BUFFER(key);
    SCOPED_BUFFER(owners);
    struct numbers nodes = trie_nodes_in(trie, state);
    for (size_t i = 0; i < nodes.count; i++) {
        const struct trie_node *node = trie_node(trie, nodes.items[i]);
        if (node->first_child || node->loops)
            numbers_add(&key, nodes.items[i]);
        if (by_owner)
            buffer_add(&owners, buffer_slice(&node->owners));
    }
    numbers_settle(&owners);
    numbers_add(&key, UNNUMBERED);
    buffer_add(&key, buffer_slice(&owners));
    *known = numbering_add(&trie->gists, buffer_slice(&key)) + 1;
    return *known - 1;
}

void trie_add_endings(const struct trie *trie, uint32_t state, struct buffer *endings)
{
    struct numbers nodes = trie_nodes_in(trie, state);
    for (size_t i = 0; i < nodes.count; i++)
        if (buffer_length(&trie_node(trie, nodes.items[i])->owners))
            numbers_add(endings, nodes.items[i]);
}

void trie_add_owners(const struct trie *trie, struct numbers endings, struct buffer *owners)
{
    for (size_t i = 0; i < endings.count; i++)
        buffer_add(owners, buffer_slice(&trie_node(trie, endings.items[i])->owners));
    effort_spend(trie->effort, BUFFER_COUNT(owners, uint32_t));
}
