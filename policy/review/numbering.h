/* Numbers byte strings from 0, in the order in which they are first seen. All zeroes is empty. */
#pragma once

#include "common/buffer.h"
#include "common/table.h"

#define UNNUMBERED UINT32_MAX

struct numbering {
    struct table table;
    struct buffer items;
};

#define SCOPED_NUMBERING(name) CLEANUP(numbering_free) struct numbering name = {0}

uint32_t numbering_add(struct numbering *numbering, struct slice key);
uint32_t numbering_find(const struct numbering *numbering, struct slice key);

/* Adds the key, and says whether it is new. */
bool numbering_is_news(struct numbering *numbering, struct slice key);

/* A copy that lasts as long as the numbering, and is aligned for any number. */
struct slice numbering_key(const struct numbering *numbering, uint32_t number);

static inline uint32_t numbering_count(const struct numbering *numbering)
{
    return (uint32_t)numbering->table.count;
}

void numbering_free(struct numbering *numbering);

/* A set of numbers, as a view of a buffer or of a key. */
struct numbers {
    const uint32_t *items;
    size_t count;
};

static inline struct numbers numbers_in(struct slice bytes)
{
    return (struct numbers){(const void *)bytes.data, bytes.length / sizeof(uint32_t)};
}

#define NUMBERS_OF(buffer) numbers_in(buffer_slice(buffer))

static inline void numbers_add(struct buffer *numbers, uint32_t number)
{
    BUFFER_PUSH(numbers, number);
}

/* Sorts them and drops repeats, so that equal sets have equal bytes. */
void numbers_settle(struct buffer *numbers);
