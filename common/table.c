#include "common/table.h"

#include <stdlib.h>

/* FNV-1a, folded so that the low bits depend on all of the state. */
uint64_t hash_slice(struct slice key, uint64_t seed)
{
    uint64_t hash = 0xcbf29ce484222325 ^ seed;
    for (size_t i = 0; i < key.length; i++)
        hash = (hash ^ (uint8_t)key.data[i]) * 0x100000001b3;
    return hash ^ hash >> 32;
}

static struct table_bucket *bucket_of(const struct table *table, uint64_t hash)
{
    return &table->buckets[hash & (table->bucket_count - 1)];
}

struct table_entry *table_find(const struct table *table, struct slice key)
{
    if (!table->count)
        return NULL;
    uint64_t hash = hash_slice(key, table->seed);
    struct table_entry *entry;
    LIST_FOREACH(entry, bucket_of(table, hash), bucket)
        if (entry->hash == hash && slice_equal(entry->key, key))
            return entry;
    return NULL;
}

static void grow(struct table *table)
{
    if (!table->buckets) {
        TAILQ_INIT(&table->by_age);
        static uint64_t seed;
        if (!seed)
            random_fill(&seed, sizeof seed);
        table->seed = seed;
    }
    free(table->buckets);
    table->bucket_count = LARGER(2 * table->bucket_count, 16);
    table->buckets = allocate(table->bucket_count * sizeof *table->buckets);

    struct table_entry *entry;
    TAILQ_FOREACH(entry, &table->by_age, age)
        LIST_INSERT_HEAD(bucket_of(table, entry->hash), entry, bucket);
}

void table_insert(struct table *table, struct table_entry *entry, struct slice key)
{
    if (table->count == table->bucket_count)
        grow(table);
    entry->key = key;
    entry->hash = hash_slice(key, table->seed);
    LIST_INSERT_HEAD(bucket_of(table, entry->hash), entry, bucket);
    TAILQ_INSERT_TAIL(&table->by_age, entry, age);
    table->count++;
}

void table_remove(struct table *table, struct table_entry *entry)
{
    LIST_REMOVE(entry, bucket);
    TAILQ_REMOVE(&table->by_age, entry, age);
    table->count--;
}

void table_renew(struct table *table, struct table_entry *entry)
{
    TAILQ_REMOVE(&table->by_age, entry, age);
    TAILQ_INSERT_TAIL(&table->by_age, entry, age);
}

void table_clear(struct table *table, void (*release)(struct table_entry *))
{
    for (struct table_entry *entry = table_oldest(table), *next; release && entry; entry = next) {
        next = table_newer(entry);
        release(entry);
    }
    free(table->buckets);
    *table = (struct table){0};
}
