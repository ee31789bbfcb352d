#include "policy/review/learn_paths.h"

#include "common/pattern.h"

#include <stdlib.h>

#define SHORT_HASH_MIN 7
#define OPAQUE_ID_MIN 16
#define BRANCH_SIZE 640 /* about, with the least that a buffer allocates */

struct branch {
    char *key;              /* a segment, or its shape */
    bool pinned;            /* it never joins a crowd */
    bool crowded;           /* its loose children have become one, "*" */
    size_t loose;           /* how many children are not pinned */
    struct buffer children; /* of struct branch *, by key */

    char *pattern; /* if paths end here */
    uint64_t count;
    char *example;
    struct buffer exact; /* of struct exact_path: those of a write, until they are a crowd */
};

struct exact_path {
    char *text;
    uint64_t count;
};

/* A path, and the way to its leaf. */
struct route {
    struct slice segments[LEARN_SEGMENTS_MAX];
    bool pinned[LEARN_SEGMENTS_MAX];
    size_t length;
};

static bool is_separator(char c)
{
    return c && strchr("-_.:@+~,=", c);
}

/* A number, a hash, a long random word, or a "*" that stands for one. */
static bool is_variable(struct slice word)
{
    size_t digits = 0, hexadecimal = 0;
    for (size_t i = 0; i < word.length; i++) {
        digits += ascii_is_digit(word.data[i]);
        hexadecimal += ascii_hex_value(word.data[i]) >= 0;
    }
    if (hexadecimal == word.length)
        return word.length && (digits == word.length || word.length + !!digits > SHORT_HASH_MIN);
    return slice_is(word, "*") ||
           (word.length >= OPAQUE_ID_MIN && digits > 1 && slice_is_made_of(word, ""));
}

/* Appends the segment with "*" from its first variable word to its last: "left-pad-*.tgz". */
static void add_shape(struct buffer *out, struct slice segment)
{
    size_t first = segment.length, last = 0;
    for (size_t start = 0, end = 0; start < segment.length; start = ++end) {
        while (end < segment.length && !is_separator(segment.data[end]))
            end++;
        if (is_variable(slice_after(slice_first(segment, end), start))) {
            first = SMALLER(first, start);
            last = end;
        }
    }
    buffer_add(out, slice_first(segment, first));
    if (last) {
        buffer_add_char(out, '*');
        buffer_add(out, slice_after(segment, last));
    }
}

/* Appends what covers both segments: their shape, or else the whole words at their ends. */
static void add_common(struct buffer *out, struct slice a, struct slice b)
{
    SCOPED_BUFFER(shape_of_a);
    SCOPED_BUFFER(shape_of_b);
    add_shape(&shape_of_a, a);
    add_shape(&shape_of_b, b);
    a = buffer_slice(&shape_of_a);
    b = buffer_slice(&shape_of_b);
    if (slice_equal(a, b)) {
        buffer_add(out, a);
        return;
    }

    size_t shorter = SMALLER(a.length, b.length), prefix = 0, suffix = 0;
    for (size_t i = 0; i < shorter && a.data[i] == b.data[i] && a.data[i] != '*'; i++)
        if (is_separator(a.data[i]))
            prefix = i + 1;
    for (size_t i = 1; i <= shorter - prefix; i++) {
        char c = a.data[a.length - i];
        if (c != b.data[b.length - i] || c == '*')
            break;
        if (is_separator(c))
            suffix = i;
    }
    buffer_add(out, slice_first(a, prefix));
    buffer_add_char(out, '*');
    buffer_add(out, slice_after(a, a.length - suffix));
}

/* Makes the leaf cover `other` too, which has as many segments. */
static void widen(struct branch *leaf, struct slice other)
{
    SCOPED_BUFFER(wider);
    struct slice rest = leaf->pattern ? slice_of(leaf->pattern) : other, ours, theirs;
    while (slice_next(&rest, '/', &ours) && slice_next(&other, '/', &theirs)) {
        if (path_pattern_matches(ours, theirs))
            buffer_add(&wider, ours);
        else
            add_common(&wider, ours, theirs);
        if (rest.data)
            buffer_add_char(&wider, '/');
    }
    free(leaf->pattern);
    leaf->pattern = slice_to_string(buffer_slice(&wider));
}

static struct branch **children_of(const struct branch *branch)
{
    return BUFFER_ITEMS(&branch->children, struct branch *);
}

static size_t count_children(const struct branch *branch)
{
    return BUFFER_COUNT(&branch->children, struct branch *);
}

/* Sets `*at` to where the child is, or would be. */
static struct branch *find_child(const struct branch *parent, struct slice key, bool pinned,
                                 size_t *at)
{
    if (parent->crowded && !pinned)
        key = SLICE("*");
    *at = 0;
    for (size_t end = count_children(parent); *at < end;) {
        size_t middle = (*at + end) / 2;
        struct branch *child = children_of(parent)[middle];
        int order = slice_compare(key, slice_of(child->key));
        if (!order && pinned == child->pinned)
            return child;
        if (order ? order > 0 : pinned)
            *at = middle + 1;
        else
            end = middle;
    }
    return NULL;
}

static void forget_exact(struct branch *leaf)
{
    BUFFER_FOREACH(struct exact_path, path, &leaf->exact)
        free(path->text);
    buffer_free(&leaf->exact);
}

static void free_branch(struct branch *branch)
{
    for (size_t i = 0; i < count_children(branch); i++)
        free_branch(children_of(branch)[i]);
    buffer_free(&branch->children);
    free(branch->key);
    free(branch->pattern);
    free(branch->example);
    forget_exact(branch);
    free(branch);
}

static void graft(struct path_tree *tree, struct branch *parent, struct branch *child);

/* Grafts all of one branch's children onto another, or onto itself afresh. */
static void move_children(struct path_tree *tree, struct branch *from, struct branch *to)
{
    CLEANUP(buffer_free) struct buffer children = from->children;
    from->children = (struct buffer){0};
    from->loose = 0;
    BUFFER_FOREACH(struct branch *, child, &children)
        graft(tree, to, *child);
}

static void crowd(struct path_tree *tree, struct branch *branch)
{
    if (!branch->crowded) {
        branch->crowded = true;
        move_children(tree, branch, branch);
    }
}

/* Takes `child` over, and merges it with its like if the parent has one. */
static void graft(struct path_tree *tree, struct branch *parent, struct branch *child)
{
    size_t at;
    struct branch *twin = find_child(parent, slice_of(child->key), child->pinned, &at);
    if (twin) {
        tree->leaves -= twin->pattern && child->pattern;
        twin->count += child->count;
        if (!twin->example)
            twin->example = TAKE(child->example);
        if (child->pattern)
            widen(twin, slice_of(child->pattern));
        if (child->crowded)
            crowd(tree, twin);
        move_children(tree, child, twin);
        free_branch(child);
        return;
    }

    if (parent->crowded && !child->pinned) {
        free(child->key);
        child->key = slice_to_string(SLICE("*"));
    }
    size_t later = count_children(parent) - at;
    buffer_add_bytes(&parent->children, &child, sizeof(struct branch *));
    memmove(children_of(parent) + at + 1, children_of(parent) + at,
            later * sizeof(struct branch *));
    children_of(parent)[at] = child;
    parent->loose += !child->pinned;
    if (parent->loose >= LEARN_CROWD)
        crowd(tree, parent);
}

/* A "*" could not replace a segment that folds to none or to several. */
static bool folds_to_one(struct slice segment)
{
    static const char *const marks[] = {";", "\\", "%25", "%2F", "%3B", "%5C"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (slice_contains(segment, slice_of(marks[i])))
            return false;
    return segment.length && !slice_is(segment, ".");
}

/* The first segment names an endpoint rather than a thing, and so does one after "api" or "v2". */
static bool names_endpoint(const struct route *route, size_t index)
{
    struct slice before = index ? route->segments[index - 1] : SLICE("api");
    return slice_is_nocase(before, "api") ||
           (before.length > 1 && ascii_lower(before.data[0]) == 'v' &&
            ascii_is_digit(before.data[1]));
}

static size_t count_segments(struct slice path)
{
    return slice_count(path, '/');
}

/* The segment that keeps a path out of a fence, or SIZE_MAX if its length does. */
static size_t find_parting(struct slice fence, struct slice path)
{
    size_t length = count_segments(path), wanted = count_segments(fence);
    bool spans = slice_contains(fence, SLICE("**"));
    if (spans ? length + 1 < wanted : length != wanted)
        return SIZE_MAX;

    struct slice theirs, ours;
    fence = slice_after(fence, 1);
    path = slice_after(path, 1);
    for (size_t i = 0; slice_next(&fence, '/', &theirs) && !slice_is(theirs, "**"); i++)
        if (slice_next(&path, '/', &ours) && !path_pattern_matches(theirs, ours))
            return i;
    for (size_t i = length - 1; slice_next_back(&fence, '/', &theirs); i--)
        if (slice_next_back(&path, '/', &ours) && !path_pattern_matches(theirs, ours))
            return i;
    return SIZE_MAX;
}

static void plan_route(const struct sighting *sighting, struct route *route)
{
    struct slice rest = slice_after(buffer_slice(&sighting->path->as_sent), 1), segment;
    bool regular = true; /* so both readings number the segments alike */
    for (size_t i = 0; slice_next(&rest, '/', &segment); route->length = ++i) {
        route->segments[i] = segment;
        route->pinned[i] = !folds_to_one(segment) ||
                           ((sighting->writes || sighting->has_secret) && names_endpoint(route, i));
        regular &= folds_to_one(segment) || (!segment.length && !rest.data);
    }
    BUFFER_FOREACH(const struct fence, fence, sighting->fences) {
        size_t as_sent = find_parting(fence->as_sent, buffer_slice(&sighting->path->as_sent));
        size_t folded = find_parting(fence->folded, buffer_slice(&sighting->path->folded));
        for (size_t i = 0; i < route->length; i++)
            route->pinned[i] |= i == as_sent || i == folded || (!regular && folded != SIZE_MAX);
    }
}

/* Appends the key of each branch on the way to the leaf, after a "/". */
static void add_keys(const struct route *route, struct buffer *out)
{
    for (size_t i = 0; i < route->length; i++) {
        SCOPED_BUFFER(shape);
        add_shape(&shape, route->segments[i]);
        /* One "/7" is no reason to allow every endpoint. */
        bool kept =
            route->pinned[i] || (names_endpoint(route, i) && slice_is(buffer_slice(&shape), "*"));
        buffer_add_char(out, '/');
        buffer_add(out, kept ? route->segments[i] : buffer_slice(&shape));
    }
}

bool path_is_learnable(const struct path *path)
{
    struct slice text = buffer_slice(&path->as_sent);
    return text.length <= LEARN_PATH_MAX && count_segments(text) <= LEARN_SEGMENTS_MAX &&
           path_is_its_own_pattern(path);
}

/* Makes a branch for each of `keys`, one under the other. Returns the first. */
static struct branch *sprout(struct slice keys, const bool *pinned, bool writes,
                             struct branch **leaf)
{
    struct slice key = {0};
    struct branch *branch = *leaf = allocate(sizeof *branch);
    slice_next(&keys, '/', &key);
    branch->key = slice_to_string(key);
    branch->pinned = *pinned || writes;
    if (keys.data) {
        struct branch *child = sprout(keys, pinned + 1, writes, leaf);
        buffer_add_bytes(&branch->children, &child, sizeof(struct branch *));
        branch->loose = !child->pinned;
    }
    return branch;
}

static struct exact_path *find_exact(const struct branch *leaf, struct slice text)
{
    BUFFER_FOREACH(struct exact_path, path, &leaf->exact)
        if (slice_is(text, path->text))
            return path;
    return NULL;
}

/* Each counts as a leaf of its own, until the pattern takes their place. */
static void add_exact(struct path_tree *tree, struct branch *leaf, struct slice text,
                      uint64_t count)
{
    struct exact_path path = {slice_to_string(text), count};
    BUFFER_PUSH(&leaf->exact, path);
    if (BUFFER_COUNT(&leaf->exact, struct exact_path) == LEARN_CROWD) {
        forget_exact(leaf);
        tree->leaves -= LEARN_CROWD - 1;
    }
}

bool path_tree_add(struct path_tree *tree, const struct sighting *sighting, size_t *room)
{
    struct route route = {0};
    SCOPED_BUFFER(keys);
    plan_route(sighting, &route);
    add_keys(&route, &keys);
    if (!tree->root)
        tree->root = allocate(sizeof *tree->root);

    struct branch *branch = tree->root, *child;
    struct slice rest = slice_after(buffer_slice(&keys), 1), beyond = rest, key;
    size_t depth = 0, at;
    while (slice_next(&beyond, '/', &key) &&
           (child = find_child(branch, key, route.pinned[depth] || sighting->writes, &at))) {
        branch = child;
        rest = beyond;
        depth++;
    }

    struct slice text = buffer_slice(&sighting->path->as_sent);
    struct exact_path *known = rest.data ? NULL : find_exact(branch, text);
    bool fresh = rest.data || !branch->pattern || (buffer_length(&branch->exact) && !known);
    if (fresh) {
        size_t size = (route.length - depth + sighting->writes) * BRANCH_SIZE + 4 * text.length;
        if (tree->leaves == LEARN_PATTERNS_MAX || size > *room)
            return false;
        *room -= size;
        tree->leaves++;
    }
    struct branch *leaf = branch;
    child = rest.data ? sprout(rest, route.pinned + depth, sighting->writes, &leaf) : NULL;
    leaf->count += sighting->count;
    widen(leaf, sighting->writes ? text : buffer_slice(&keys));
    if (!leaf->example)
        leaf->example = slice_to_string(text);
    if (known)
        known->count += sighting->count;
    else if (fresh && sighting->writes)
        add_exact(tree, leaf, text, sighting->count);
    if (child)
        graft(tree, branch, child);
    return true;
}

static void list_branch(const struct branch *branch, struct buffer *out)
{
    struct learned_path path = {branch->pattern, branch->count, branch->example};
    if (path.pattern && !buffer_length(&branch->exact))
        BUFFER_PUSH(out, path);
    BUFFER_FOREACH(const struct exact_path, exact, &branch->exact) {
        path = (struct learned_path){exact->text, exact->count, exact->text};
        BUFFER_PUSH(out, path);
    }
    for (size_t i = 0; i < count_children(branch); i++)
        list_branch(children_of(branch)[i], out);
}

void path_tree_list(const struct path_tree *tree, struct buffer *out)
{
    if (tree->root)
        list_branch(tree->root, out);
}

void path_tree_free(struct path_tree *tree)
{
    if (tree->root)
        free_branch(TAKE(tree->root));
}
