/* Reading the tree that yaml.c builds. */
#include "policy/yaml.h"

#include "common/guess.h"
#include "common/text.h"

const struct node *node_find(const struct node *mapping, const char *key)
{
    for (size_t i = 0; mapping->kind == NODE_MAPPING && i < mapping->count; i++)
        if (slice_is(node_key(mapping, i)->text, key))
            return node_value(mapping, i);
    return NULL;
}

size_t node_offset(struct slice file, size_t position)
{
    struct slice text = text_skip_marks(file);
    return file.length - text.length + text_offset_of_character(text, position);
}

size_t node_length(const struct node *node)
{
    return node->kind == NODE_LIST ? node->count : node->kind != NODE_NULL;
}

const struct node *node_item(const struct node *node, size_t index)
{
    return node->kind == NODE_LIST ? node->items[index] : node;
}

void node_locate(const struct node *node, struct error *error)
{
    error_prefix(error, "%s:%u:%u", node->file, node->line, node->column);
}

bool node_expect_text(const struct node *node, const char *what, struct error *error)
{
    switch (node->kind) {
    case NODE_TEXT:
        return true;
    case NODE_NULL:
        return fail_at(node, error, "%s is missing here", what);
    case NODE_LIST:
        return fail_at(node, error, "expected %s, not a list", what);
    case NODE_MAPPING:
        break;
    }
    return fail_at(node, error,
                   "expected %s, not a mapping; quote text that ends in \":\" or holds \": \"",
                   what);
}

bool node_to_bool(const struct node *node, bool *value, struct error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        *value = i % 2;
        if (slice_is_nocase(node->text, words[i]))
            return true;
    }
    return fail_at(node, error, "expected true or false");
}

static bool refuse_key(const struct node *key, const struct key *keys, size_t count,
                       struct error *error)
{
    struct guess guess = {.word = key->text};
    SCOPED_BUFFER(names);
    for (size_t i = 0; i < count; i++) {
        guess_consider(&guess, keys[i].name);
        buffer_printf(&names, "%s%s", i ? ", " : "", keys[i].name);
    }
    struct slice shown = slice_first(key->text, 80);
    if (guess.best)
        return fail_at(key, error, "unknown key \"%.*s\"; did you mean \"%s\"?", SLICE_ARGS(shown),
                       guess.best);
    if (slice_ends_with(key->text, SLICE(":")))
        return fail_at(key, error, "YAML reads this address as a key; quote it: \"%.*s:\"",
                       SLICE_ARGS(shown));
    return fail_at(key, error, "unknown key \"%.*s\"; the keys here are %s", SLICE_ARGS(shown),
                   buffer_string(&names));
}

bool node_unpack(const struct node *mapping, const struct key *keys, size_t count,
                 const struct node **values, struct error *error)
{
    for (size_t k = 0; k < count; k++)
        values[k] = NULL;
    if (mapping->kind == NODE_NULL)
        return true;
    if (mapping->kind != NODE_MAPPING)
        return fail_at(mapping, error, "expected keys with values, such as \"%s: ...\"",
                       keys[0].name);

    for (size_t i = 0; i < mapping->count; i++) {
        const struct node *key = node_key(mapping, i);
        size_t k = 0;
        while (k < count && !slice_is(key->text, keys[k].name) &&
               !(keys[k].also && slice_is(key->text, keys[k].also)))
            k++;
        if (k == count)
            return refuse_key(key, keys, count, error);
        if (values[k])
            return fail_at(key, error, "\"%s\" and \"%s\" are the same key; keep one", keys[k].name,
                           keys[k].also);
        values[k] = node_value(mapping, i);
    }
    return true;
}
