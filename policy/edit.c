#include "policy/edit.h"

#include "common/pattern.h"
#include "policy/preset.h"
#include "policy/yaml.h"

#define INDENT 2

/* The keys that lead from the root to a list. */
struct route {
    const char *keys[3];
    size_t count;
};

/* Bytes from `start` to `end` give way to `text`. */
struct splice {
    size_t start, end;
    struct buffer text;
};

static void splice_free(struct splice *splice)
{
    buffer_free(&splice->text);
}

static struct route route_to(const struct edit *edit, const char *section)
{
    return edit->profile ? (struct route){{"profiles", edit->profile, section}, 3}
                         : (struct route){{section}, 1};
}

static const struct node *follow(const struct node *node, struct route route)
{
    for (size_t i = 0; node && i < route.count; i++)
        node = node_find(node, route.keys[i]);
    return node;
}

/* Positions in the text. */

static struct slice between(struct slice text, size_t start, size_t end)
{
    return slice_after(slice_first(text, end), start);
}

static size_t line_start(struct slice text, size_t at)
{
    while (at && text.data[at - 1] != '\n')
        at--;
    return at;
}

/* Just past the line that holds the last visible character before `at`. */
static size_t line_end(struct slice text, size_t at)
{
    while (at && slice_has(SLICE(" \t\r\n"), text.data[at - 1]))
        at--;
    size_t end = at + slice_find(slice_after(text, at), '\n') + 1;
    return SMALLER(end, text.length);
}

static const char *line_ending(struct slice text)
{
    return slice_contains(text, SLICE("\r\n")) ? "\r\n" : "\n";
}

/* Checking a splice. */

/*
 * Lists every value, with the keys above it. `*skipped` is left out only the first time, so that an
 * edit which an alias repeats elsewhere shows as a difference.
 */
static void add_leaves(const struct node *node, const struct node **skipped, struct buffer *keys,
                       struct buffer *out)
{
    if (node == *skipped) {
        *skipped = NULL;
        return;
    }
    if (node->kind == NODE_TEXT)
        buffer_printf(out, "%s=%zu:%s", buffer_string(keys), node->text.length, node->text.data);

    size_t depth = buffer_length(keys);
    for (size_t i = 0; i < node->count; i++) {
        if (node->kind == NODE_MAPPING)
            buffer_printf(keys, "/%s", node_key(node, i)->text.data);
        add_leaves(node->kind == NODE_MAPPING ? node_value(node, i) : node_item(node, i), skipped,
                   keys, out);
        buffer_truncate(keys, depth);
    }
}

/* Whether `smaller` is `larger` without `item`, which may be NULL. */
static bool differ_by(const struct node *larger, const struct node *item,
                      const struct node *smaller)
{
    SCOPED_BUFFER(keys);
    SCOPED_BUFFER(expected);
    SCOPED_BUFFER(found);
    add_leaves(larger, &item, &keys, &expected);
    item = NULL;
    add_leaves(smaller, &item, &keys, &found);
    return slice_equal(buffer_slice(&expected), buffer_slice(&found));
}

static void apply(struct slice text, const struct splice *splice, struct buffer *out)
{
    buffer_add(out, slice_first(text, splice->start));
    buffer_add(out, buffer_slice(&splice->text));
    buffer_add(out, slice_after(text, splice->end));
}

static void keep(struct edit *edit, const struct buffer *result)
{
    buffer_truncate(&edit->text, 0);
    buffer_add(&edit->text, buffer_slice(result));
}

static bool parse(const struct edit *edit, struct document *document, struct error *error)
{
    if (slice_has(buffer_slice(&edit->text), '\0'))
        return fail(error, "%s can be edited only in UTF-8; save it as that", edit->file);
    return document_parse(document, edit->file, buffer_slice(&edit->text), error);
}

static bool refuse_layout(const struct edit *edit, struct error *error)
{
    return fail(error, "%s is laid out in a way that this cannot edit safely; change it by hand",
                edit->file);
}

/* Adding. */

/* The item, under the route's keys from `first` on. */
static void format_flow(struct route route, size_t first, const struct item *item,
                        struct buffer *out)
{
    for (size_t i = first; i < route.count; i++)
        buffer_printf(out, "%s: %c", route.keys[i], i + 1 < route.count ? '{' : '[');
    item_format(item, out);
    for (size_t i = route.count; i > first; i--)
        buffer_add_char(out, i < route.count ? '}' : ']');
}

static void insert_lines(struct slice text, size_t at, int indent, struct route route, size_t first,
                         const struct item *item, struct splice *splice)
{
    const char *ending = line_ending(text);
    splice->start = splice->end = at;
    if (at && text.data[at - 1] != '\n')
        buffer_add_string(&splice->text, ending);
    for (size_t i = first; i < route.count; i++, indent += INDENT)
        buffer_printf(&splice->text, "%*s%s:%s", indent, "", route.keys[i], ending);

    struct slice rest = buffer_slice(&item->lines), line;
    for (char lead = '-'; slice_next(&rest, '\n', &line); lead = ' ')
        buffer_printf(&splice->text, "%*s%c %.*s%s", indent, "", lead, SLICE_ARGS(line), ending);
}

/* Adds to a list, or to a mapping that lacks the route's key at `depth`. */
static void append_to(struct slice text, const struct node *node, struct route route, size_t depth,
                      const struct item *item, struct splice *splice)
{
    if (!node->flow) {
        size_t at = depth ? line_end(text, node_offset(text, node->end)) : text.length;
        insert_lines(text, at, (int)node->column - 1, route, depth, item, splice);
        return;
    }
    splice->start = splice->end = node_offset(text, node->inner_end);
    buffer_add_string(&splice->text, node->count ? ", " : "");
    format_flow(route, depth, item, &splice->text);
}

static void plan_addition(struct slice text, const struct node *root, struct route route,
                          const struct item *item, struct splice *splice)
{
    const struct node *parent = NULL, *node = root, *next;
    size_t depth = 0;
    for (; depth < route.count && (next = node_find(node, route.keys[depth])); depth++) {
        parent = node;
        node = next;
    }

    if (!parent || node->kind == (depth < route.count ? NODE_MAPPING : NODE_LIST)) {
        append_to(text, node, route, depth, item, splice);
    } else if (node->kind == NODE_NULL && !parent->flow && node->start == node->end) {
        insert_lines(text, line_end(text, node_offset(text, node->end)),
                     (int)parent->column - 1 + INDENT, route, depth, item, splice);
    } else {
        /* A single value, or null, becomes a list. */
        splice->start = node_offset(text, node->start);
        splice->end = node_offset(text, node->end);
        struct slice old = between(text, splice->start, splice->end);
        buffer_add_string(&splice->text, old.length ? "" : " ");
        buffer_add_char(&splice->text, depth < route.count ? '{' : '[');
        if (node->kind != NODE_NULL)
            buffer_printf(&splice->text, "%.*s, ", SLICE_ARGS(old));
        format_flow(route, depth, item, &splice->text);
        buffer_add_char(&splice->text, depth < route.count ? '}' : ']');
    }
}

bool edit_add(struct edit *edit, const char *section, const struct item *item, bool *added,
              struct error *error)
{
    CLEANUP(document_free) struct document before = {0}, after = {0};
    CLEANUP(splice_free) struct splice splice = {0};
    SCOPED_BUFFER(result);
    struct route route = route_to(edit, section);
    if (!parse(edit, &before, error))
        return false;
    plan_addition(buffer_slice(&edit->text), before.root, route, item, &splice);
    apply(buffer_slice(&edit->text), &splice, &result);

    const struct node *list = document_parse(&after, edit->file, buffer_slice(&result), error)
                                  ? follow(after.root, route)
                                  : NULL;
    const struct node *last = list && list->count ? node_item(list, node_length(list) - 1) : NULL;
    if (!last || !differ_by(after.root, last, before.root))
        return refuse_layout(edit, error);

    *added = true;
    for (size_t i = 0; i + 1 < node_length(list); i++)
        *added &= !differ_by(last, NULL, node_item(list, i));
    if (*added)
        keep(edit, &result);
    return true;
}

/* Removing. */

/* Item `index` of `list`. */
struct target {
    const struct node *list;
    size_t index;
};

static bool same_host(struct slice a, struct slice b)
{
    struct error error;
    return slice_equal_nocase(a, b) ||
           (host_strip_url(&a, &error) && host_strip_url(&b, &error) && slice_equal_nocase(a, b));
}

static bool same_include(struct slice a, struct slice b)
{
    slice_skip(&a, SLICE("./"));
    slice_skip(&b, SLICE("./"));
    return slice_equal(a, b) || (preset_find(a) && preset_find(a) == preset_find(b));
}

/* Leaves `target` on the rule, or moves it to one of the rule's several hosts. */
static bool rule_is_meant(const struct node *rule, struct slice word, struct target *target)
{
    const struct node *name = node_find(rule, "name"), *hosts = node_find(rule, "hosts");
    if (name && slice_equal(name->text, word))
        return true;
    if (!hosts)
        hosts = rule->kind == NODE_MAPPING ? node_find(rule, "host") : rule;
    for (size_t i = 0; hosts && i < node_length(hosts); i++) {
        if (!same_host(node_item(hosts, i)->text, word))
            continue;
        if (node_length(hosts) > 1)
            *target = (struct target){hosts, i};
        return true;
    }
    return false;
}

static bool find_target(const struct edit *edit, const char *section, const struct node *root,
                        struct slice word, struct target *target)
{
    const struct node *list = follow(root, route_to(edit, section));
    for (size_t i = 0; list && i < node_length(list); i++) {
        *target = (struct target){list, i};
        if (strcmp(section, "include") == 0 ? same_include(node_item(list, i)->text, word)
                                            : rule_is_meant(node_item(list, i), word, target))
            return true;
    }
    return false;
}

/* Whether nothing but its comma and its comment shares the item's lines. */
static bool has_own_lines(struct slice text, size_t start, size_t end)
{
    struct slice after = slice_trim(between(text, end, line_end(text, end)));
    slice_skip(&after, SLICE(","));
    after = slice_trim(after);
    return !slice_trim(between(text, line_start(text, start), start)).length &&
           (!after.length || slice_has(SLICE("#\r\n"), after.data[0]));
}

/* False if it would take a comment that is not the item's own. */
static bool plan_removal(struct slice text, struct target target, struct splice *splice)
{
    const struct node *list = target.list, *item = node_item(list, target.index);
    size_t start = splice->start = node_offset(text, item->start);
    size_t end = splice->end = node_offset(text, item->end);
    if (list->kind != NODE_LIST)
        return true;

    if (!list->flow || has_own_lines(text, start, end)) {
        splice->start = line_start(text, start);
        splice->end = line_end(text, end);
        while (!list->flow && splice->start &&
               !slice_starts_with(slice_trim(slice_after(text, splice->start)), SLICE("-")))
            splice->start = line_start(text, splice->start - 1);
        return true;
    }
    if (target.index + 1 < list->count)
        splice->end = node_offset(text, node_item(list, target.index + 1)->start);
    else if (target.index > 0)
        splice->start = node_offset(text, node_item(list, target.index - 1)->end);
    return !slice_has(between(text, splice->start, start), '#') &&
           !slice_has(between(text, end, splice->end), '#');
}

bool edit_remove(struct edit *edit, const char *section, struct slice word, bool *removed,
                 struct error *error)
{
    for (*removed = false;; *removed = true) {
        CLEANUP(document_free) struct document before = {0}, after = {0};
        struct splice splice = {0};
        struct target target;
        SCOPED_BUFFER(result);
        if (!parse(edit, &before, error))
            return false;
        if (!find_target(edit, section, before.root, word, &target))
            return true;

        const struct node *item = node_item(target.list, target.index);
        bool planned = plan_removal(buffer_slice(&edit->text), target, &splice);
        apply(buffer_slice(&edit->text), &splice, &result);
        if (!planned || splice.start >= splice.end ||
            !document_parse(&after, edit->file, buffer_slice(&result), error) ||
            !differ_by(before.root, item, after.root))
            return refuse_layout(edit, error);
        keep(edit, &result);
    }
}
