#include "policy/limits_node.h"

/* YAML reads "[10,000/day]" as two items. */
static bool is_split_number(const struct node *first, const struct node *second)
{
    uint64_t number;
    return second->start == first->end + 1 && second->text.length >= 3 &&
           slice_to_number(first->text, 999, &number) &&
           slice_to_number(slice_first(second->text, 3), 999, &number);
}

bool node_to_limits(const struct node *mapping, struct buffer *out, struct error *error)
{
    struct key keys[MEASURE_COUNT];
    const struct node *values[MEASURE_COUNT];
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
        keys[measure] = (struct key){measure_name(measure), NULL};
    if (!node_unpack(mapping, keys, MEASURE_COUNT, values, error))
        return false;

    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        const struct node *list = values[measure];
        if (list && !node_length(list))
            return fail_at(list, error, "\"%s\" needs an amount, or \"unlimited\"",
                           keys[measure].name);
        for (size_t i = 0; list && i < node_length(list); i++) {
            const struct node *item = node_item(list, i);
            struct written_limit row = {{.measure = measure}, item->line};
            if (!node_expect_text(item, "an amount", error))
                return false;
            if (i && is_split_number(node_item(list, i - 1), item))
                return fail_at(item, error,
                               "a comma starts a new limit; write numbers without one");
            if (!limit_parse(item->text, &row.limit, error))
                return fail_here(item, error);
            BUFFER_PUSH(out, row);
        }
    }
    return true;
}
