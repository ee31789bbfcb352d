/* Reads nodes whose shape is not to be trusted. */
#include "policy/import/importer.h"

static const struct node nothing = {.kind = NODE_NULL, .text = {"", 0}};

const struct node *import_mapping(struct importer *importer, const struct node *node)
{
    if (node->kind == NODE_MAPPING || node->kind == NODE_NULL)
        return node;
    import_refuse(importer, node, "expected keys with values here");
    return &nothing;
}

const struct node *import_field(struct importer *importer, const struct node *mapping,
                                const char *key)
{
    const struct node *value = node_find(import_mapping(importer, mapping), key);
    return value ? value : &nothing;
}

struct slice import_text(struct importer *importer, const struct node *node)
{
    if (node->kind == NODE_LIST || node->kind == NODE_MAPPING)
        import_refuse(importer, node, "expected text here, not a %s",
                      node->kind == NODE_LIST ? "list" : "mapping");
    return node->text;
}

struct slice import_text_of(struct importer *importer, const struct node *mapping, const char *key)
{
    return import_text(importer, import_field(importer, mapping, key));
}

bool import_flag(struct importer *importer, const struct node *mapping, const char *key)
{
    const struct node *node = import_field(importer, mapping, key);
    struct error flaw;
    bool value = false;
    if (node->kind != NODE_NULL && !node_to_bool(node, &value, &flaw))
        import_refuse(importer, node, "expected true or false");
    return value;
}

static bool is_other_key(const struct node *mapping, size_t index, const char *known)
{
    const struct node *value = node_value(mapping, index);
    return !words_have(known, node_key(mapping, index)->text) &&
           (value->count || (value->text.length && !slice_is(value->text, "false")));
}

void import_omit_other_keys(struct importer *importer, const struct node *mapping,
                            const char *known)
{
    mapping = import_mapping(importer, mapping);
    for (size_t i = 0; i < mapping->count; i++)
        if (is_other_key(mapping, i, known))
            import_omit(importer, node_key(mapping, i), "%s is not carried over",
                        import_quote(node_key(mapping, i)->text).text);
}

bool import_check_conditions(struct importer *importer, const struct node *rule, const char *known,
                             enum verdict verdict)
{
    rule = import_mapping(importer, rule);
    for (size_t i = 0; i < rule->count; i++) {
        if (!is_other_key(rule, i, known))
            continue;
        import_omit(importer, node_key(rule, i), "%s is not carried over, so its rule %s",
                    import_quote(node_key(rule, i)->text).text,
                    verdict == VERDICT_ALLOW ? "is dropped" : "holds without it");
        if (verdict == VERDICT_ALLOW)
            return false;
    }
    return true;
}
