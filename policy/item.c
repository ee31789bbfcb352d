#include "policy/item.h"

#include "common/text.h"

void item_spell_scalar(struct buffer *out, struct slice text)
{
    bool plain = text.length && (ascii_is_alnum(text.data[0]) || text.data[0] == '/') &&
                 slice_is_made_of(text, "._-/@:*") && !slice_ends_with(text, SLICE(":")) &&
                 !slice_contains(text, SLICE("::")) && !slice_is_nocase(text, "null");
    if (plain)
        buffer_add(out, text);
    else
        text_add_json(out, text); /* JSON's strings are YAML's too */
}

static void add_key(struct item *item, const char *key)
{
    buffer_printf(&item->lines, "%s%s: ", buffer_length(&item->lines) ? "\n" : "", key);
}

void item_set_value(struct item *item, const char *value)
{
    item->is_value = true;
    item_spell_scalar(&item->lines, slice_of(value));
}

void item_add_text(struct item *item, const char *key, const char *value)
{
    if (value) {
        add_key(item, key);
        item_spell_scalar(&item->lines, slice_of(value));
    }
}

void item_add_list(struct item *item, const char *key, const char *const *values, size_t count)
{
    if (!count)
        return;
    add_key(item, key);
    for (size_t i = 0; i < count; i++) {
        buffer_add_string(&item->lines, i ? ", " : "[");
        item_spell_scalar(&item->lines, slice_of(values[i]));
    }
    buffer_add_char(&item->lines, ']');
}

void item_format(const struct item *item, struct buffer *out)
{
    struct slice rest = buffer_slice(&item->lines), line;
    if (item->is_value) {
        buffer_add(out, rest);
        return;
    }
    for (const char *before = "{"; slice_next(&rest, '\n', &line); before = ", ")
        buffer_printf(out, "%s%.*s", before, SLICE_ARGS(line));
    buffer_add_char(out, '}');
}

void item_free(struct item *item)
{
    buffer_free(&item->lines);
}
