/* Spells new items of a policy in YAML, quoting whatever could be read as anything else. */
#pragma once

#include "common/buffer.h"

/* Appends one value, which is as good in a block as between brackets. */
void item_spell_scalar(struct buffer *out, struct slice text);

/* An item of a list: a single value, or a rule. All zeroes is a rule with no keys yet. */
struct item {
    struct buffer lines; /* the value, or a "key: value" on each line */
    bool is_value;
};

void item_set_value(struct item *item, const char *value);
void item_add_text(struct item *item, const char *key, const char *value); /* unless it is NULL */
void item_add_list(struct item *item, const char *key, const char *const *values, size_t count);
void item_free(struct item *item);

/* Appends the item as YAML on one line. */
void item_format(const struct item *item, struct buffer *out);
