#include "certs/leaf_cache.h"

#include <stdlib.h>

struct cached {
    struct table_entry entry;
    X509 *leaf;
    int64_t valid_from;
    char host[];
};

static void free_cached(struct table_entry *entry)
{
    struct cached *cached = CONTAINER_OF(entry, struct cached, entry);
    X509_free(cached->leaf);
    free(cached);
}

X509 *leaf_cache_get(struct leaf_cache *cache, struct slice host, int64_t now)
{
    struct table_entry *entry = table_find(&cache->by_host, host);
    if (!entry)
        return NULL;
    struct cached *cached = CONTAINER_OF(entry, struct cached, entry);
    if (now < cached->valid_from || now >= cached->valid_from + BACKDATING + LEAF_LIFETIME / 2)
        return NULL;
    table_renew(&cache->by_host, entry);
    return cached->leaf;
}

void leaf_cache_put(struct leaf_cache *cache, struct slice host, X509 *leaf)
{
    struct table_entry *unwanted = table_find(&cache->by_host, host);
    if (!unwanted && cache->by_host.count == LEAF_CACHE_MAX)
        unwanted = table_oldest(&cache->by_host);
    if (unwanted) {
        table_remove(&cache->by_host, unwanted);
        free_cached(unwanted);
    }

    struct cached *cached = allocate(sizeof *cached + host.length);
    cached->leaf = leaf;
    cached->valid_from = certificate_start(leaf);
    host.data = memcpy(cached->host, host.data, host.length);
    table_insert(&cache->by_host, &cached->entry, host);
}

void leaf_cache_clear(struct leaf_cache *cache)
{
    table_clear(&cache->by_host, free_cached);
}
