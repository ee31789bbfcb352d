#include "policy/review/numbering.h"

#include <stdlib.h>

struct numbered {
    struct table_entry entry;
    uint32_t number;
    _Alignas(uint64_t) char key[];
};

uint32_t numbering_find(const struct numbering *numbering, struct slice key)
{
    struct table_entry *entry = table_find(&numbering->table, key);
    return entry ? CONTAINER_OF(entry, struct numbered, entry)->number : UNNUMBERED;
}

uint32_t numbering_add(struct numbering *numbering, struct slice key)
{
    uint32_t number = numbering_find(numbering, key);
    if (number != UNNUMBERED)
        return number;
    struct numbered *item = allocate(sizeof *item + key.length + 1);
    item->number = numbering_count(numbering);
    if (key.length)
        memcpy(item->key, key.data, key.length);
    table_insert(&numbering->table, &item->entry, (struct slice){item->key, key.length});
    buffer_add_bytes(&numbering->items, &item, sizeof(struct numbered *));
    return item->number;
}

bool numbering_is_news(struct numbering *numbering, struct slice key)
{
    uint32_t count = numbering_count(numbering);
    return numbering_add(numbering, key) == count;
}

struct slice numbering_key(const struct numbering *numbering, uint32_t number)
{
    return BUFFER_ITEMS(&numbering->items, struct numbered *)[number]->entry.key;
}

static void free_item(struct table_entry *entry)
{
    free(CONTAINER_OF(entry, struct numbered, entry));
}

void numbering_free(struct numbering *numbering)
{
    table_clear(&numbering->table, free_item);
    buffer_free(&numbering->items);
}

static int compare_numbers(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

void numbers_settle(struct buffer *numbers)
{
    uint32_t *items = BUFFER_ITEMS(numbers, uint32_t);
    size_t count = BUFFER_COUNT(numbers, uint32_t), kept = 1;
    if (count < 2)
        return;
    qsort(items, count, sizeof *items, compare_numbers);
    for (size_t i = 1; i < count; i++)
        if (items[i] != items[kept - 1])
            items[kept++] = items[i];
    buffer_truncate(numbers, kept * sizeof *items);
}
