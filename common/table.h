/*
 * A hash table of entries that are embedded in their owners, who also own the keys' bytes. It
 * remembers the order of insertion, so a cache can drop its oldest entry. Keys may repeat, and the
 * newest is then found first. All zeroes is an empty table; a table in use must not be moved.
 */
#pragma once

#include "common/slice.h"

#include <sys/queue.h>

struct table_entry {
    struct slice key;
    uint64_t hash;
    LIST_ENTRY(table_entry) bucket;
    TAILQ_ENTRY(table_entry) age;
};

struct table {
    LIST_HEAD(table_bucket, table_entry) * buckets;
    size_t bucket_count, count;
    uint64_t seed; /* random, so that a peer cannot plan collisions */
    TAILQ_HEAD(, table_entry) by_age;
};

uint64_t hash_slice(struct slice key, uint64_t seed);

struct table_entry *table_find(const struct table *table, struct slice key);
void table_insert(struct table *table, struct table_entry *entry, struct slice key);
void table_remove(struct table *table, struct table_entry *entry);

/* Makes an entry the newest, as far as age goes. */
void table_renew(struct table *table, struct table_entry *entry);

static inline struct table_entry *table_oldest(const struct table *table)
{
    return TAILQ_FIRST(&table->by_age);
}

static inline struct table_entry *table_newer(const struct table_entry *entry)
{
    return TAILQ_NEXT(entry, age);
}

/* Removes every entry, passing each to `release` if there is one, and frees the table's memory. */
void table_clear(struct table *table, void (*release)(struct table_entry *));
