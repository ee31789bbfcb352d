#include "policy/review/alphabet.h"

#include <stdlib.h>

/* Each buffer holds sorted slices. Suffixes are spelt backwards, to be searched as prefixes are. */
struct pieces {
    struct buffer literals, prefixes, suffixes;
};

static void pieces_free(struct pieces *pieces)
{
    buffer_free(&pieces->literals);
    buffer_free(&pieces->prefixes);
    buffer_free(&pieces->suffixes);
}

static void add_backwards(struct buffer *out, struct slice text)
{
    while (text.length)
        buffer_add_char(out, text.data[--text.length]);
}

static struct slice keep(struct alphabet *alphabet, const struct buffer *text)
{
    return numbering_key(&alphabet->texts, numbering_add(&alphabet->texts, buffer_slice(text)));
}

static int compare_slices(const void *left, const void *right)
{
    return slice_compare(*(const struct slice *)left, *(const struct slice *)right);
}

static void settle(struct buffer *list)
{
    struct slice *items = BUFFER_ITEMS(list, struct slice);
    size_t count = BUFFER_COUNT(list, struct slice), kept = 1;
    if (count < 2)
        return;
    qsort(items, count, sizeof *items, compare_slices);
    for (size_t i = 1; i < count; i++)
        if (!slice_equal(items[i], items[kept - 1]))
            items[kept++] = items[i];
    buffer_truncate(list, kept * sizeof *items);
}

/* Whether an item starts with `text`; or with `longer`, an item other than that. */
static bool begins_any(const struct buffer *list, struct slice text, bool longer)
{
    const struct slice *items = BUFFER_ITEMS(list, struct slice);
    size_t count = BUFFER_COUNT(list, struct slice), low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (slice_compare(items[middle], text) < (int)longer)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && slice_starts_with(items[low], text);
}

static void gather_part(struct alphabet *alphabet, struct pieces *pieces, struct slice part)
{
    struct slice prefix, suffix;
    if (!slice_cut(part, '*', &prefix, &suffix)) {
        BUFFER_PUSH(&pieces->literals, part);
        return;
    }
    BUFFER_PUSH(&pieces->prefixes, prefix);
    if (suffix.length) {
        SCOPED_BUFFER(backwards);
        add_backwards(&backwards, suffix);
        suffix = keep(alphabet, &backwards);
        BUFFER_PUSH(&pieces->suffixes, suffix);
    }
}

static void gather(struct alphabet *alphabet, struct pieces *pieces, const struct trie *trie,
                   struct numbers states)
{
    for (size_t s = 0; s < states.count; s++) {
        struct numbers nodes = trie_nodes_in(trie, states.items[s]);
        for (size_t n = 0; n < nodes.count; n++)
            for (uint32_t child = trie_node(trie, nodes.items[n])->first_child; child;
                 child = trie_node(trie, child)->next_sibling)
                gather_part(alphabet, pieces, trie_node(trie, child)->part);
    }
    settle(&pieces->literals);
    settle(&pieces->prefixes);
    settle(&pieces->suffixes);
}

/* Spells the prefix, the middle and the suffix, and says whether that is unheard of. */
static bool try_middle(const struct pieces *pieces, struct slice prefix, struct slice middle,
                       struct slice backwards, struct buffer *text)
{
    buffer_truncate(text, 0);
    buffer_add(text, backwards);
    buffer_add_char(text, middle.data[middle.length - 1]);
    if (begins_any(&pieces->suffixes, buffer_slice(text), false))
        return false;

    buffer_truncate(text, 0);
    buffer_add(text, prefix);
    buffer_add(text, middle);
    add_backwards(text, backwards);
    struct slice whole = buffer_slice(text);
    return !begins_any(&pieces->prefixes, slice_first(whole, prefix.length + 1), false) &&
           !begins_any(&pieces->literals, whole, false);
}

static bool add_open(struct alphabet *alphabet, const struct pieces *pieces, struct slice prefix,
                     struct slice backwards)
{
    SCOPED_BUFFER(text);
    struct slice others = SLICE("xyzwvutsrqponmlkjihgfedcba_9876543210-");
    bool found = !prefix.length && !backwards.length &&
                 try_middle(pieces, prefix, SLICE("example"), backwards, &text);
    for (; !found && others.length; others = slice_after(others, 1))
        found = try_middle(pieces, prefix, slice_first(others, 1), backwards, &text);
    struct letter letter = {keep(alphabet, &text), true, prefix.length, backwards.length,
                            begins_any(&pieces->prefixes, prefix, true)};
    BUFFER_PUSH(&alphabet->letters, letter);
    return found;
}

/* "aba" has the prefix "ab" and the suffix "ba", and yet is not "ab*ba". */
static void add_overlaps(struct alphabet *alphabet, struct slice prefix, struct slice backwards)
{
    SCOPED_BUFFER(suffix);
    add_backwards(&suffix, backwards);
    for (size_t shared = 1; shared <= SMALLER(prefix.length, backwards.length); shared++) {
        if (!slice_ends_with(prefix, slice_first(buffer_slice(&suffix), shared)))
            continue;
        SCOPED_BUFFER(text);
        buffer_add(&text, prefix);
        buffer_add(&text, slice_after(buffer_slice(&suffix), shared));
        struct letter letter = {.text = keep(alphabet, &text)};
        BUFFER_PUSH(&alphabet->letters, letter);
    }
}

void alphabet_make(struct alphabet *alphabet, const struct trie *trie, struct numbers states,
                   struct slice start)
{
    CLEANUP(pieces_free) struct pieces pieces = {0};
    struct slice nothing = SLICE("");
    BUFFER_PUSH(&pieces.prefixes, start);
    BUFFER_PUSH(&pieces.suffixes, nothing);
    gather(alphabet, &pieces, trie, states);
    effort_spend(trie->effort, 10 * BUFFER_COUNT(&pieces.literals, struct slice));

    BUFFER_FOREACH(const struct slice, literal, &pieces.literals) {
        struct letter letter = {.text = *literal};
        if (slice_starts_with(*literal, start))
            BUFFER_PUSH(&alphabet->letters, letter);
    }
    BUFFER_FOREACH(const struct slice, prefix, &pieces.prefixes) {
        BUFFER_FOREACH(const struct slice, backwards, &pieces.suffixes) {
            if (!slice_starts_with(*prefix, start) ||
                !effort_spend(trie->effort, EFFORT_OF_KEEPING))
                break;
            if (!add_open(alphabet, &pieces, *prefix, *backwards))
                effort_give_up(trie->effort);
            add_overlaps(alphabet, *prefix, *backwards);
        }
    }
}

void alphabet_free(struct alphabet *alphabet)
{
    buffer_free(&alphabet->letters);
    numbering_free(&alphabet->texts);
}
