#include "policy/index.h"

#include "common/table.h"
#include "policy/address_class.h"

struct slice pattern_literal_suffix(struct slice pattern)
{
    struct slice label;
    while (slice_has(pattern, '*'))
        slice_cut(pattern, '.', &label, &pattern);
    return pattern;
}

/* Patterns have the even buckets, and ranges the odd ones. */
static size_t bucket_number(struct slice key, bool of_range, size_t bucket_count)
{
    return (hash_slice(key, 0) << 1 | of_range) & (bucket_count - 1);
}

static void note_length(struct image_header *header, uint8_t bits)
{
    if (!memchr(header->range_lengths, bits, header->range_length_count))
        header->range_lengths[header->range_length_count++] = bits;
}

void index_build(struct draft *draft, struct image_header *header)
{
    struct rule_host *hosts = BUFFER_ITEMS(&draft->tables[TABLE_HOSTS], struct rule_host);
    uint32_t host_count = (uint32_t)BUFFER_COUNT(&draft->tables[TABLE_HOSTS], struct rule_host);
    size_t bucket_count = 2;
    while (bucket_count < 4 * (size_t)host_count)
        bucket_count *= 2;
    for (uint32_t i = 0, none = NO_HOST; i < bucket_count; i++)
        BUFFER_PUSH(&draft->tables[TABLE_BUCKETS], none);

    uint32_t *buckets = BUFFER_ITEMS(&draft->tables[TABLE_BUCKETS], uint32_t);
    struct slice text = buffer_slice(&draft->tables[TABLE_TEXT]);
    for (uint32_t i = 0; i < host_count; i++) {
        struct slice pattern = {text.data + hosts[i].pattern.first, hosts[i].pattern.count};
        struct range range = range_around(hosts[i].range.first, hosts[i].range.bits);
        struct slice key = pattern.length ? pattern_literal_suffix(pattern) : SLICE_OF_BYTES(range);
        uint32_t *chain = &buckets[bucket_number(key, !pattern.length, bucket_count)];
        hosts[i].next = *chain;
        *chain = i;
        if (!pattern.length)
            note_length(header, range.bits);
    }
}

static void visit_bucket(const struct policy *policy, struct slice key, bool of_range,
                         index_visitor *visit, void *context)
{
    const struct rule_host *hosts = POLICY_TABLE(policy, TABLE_HOSTS, struct rule_host);
    size_t number = bucket_number(key, of_range, POLICY_ROWS(policy, TABLE_BUCKETS, uint32_t));
    for (uint32_t i = POLICY_TABLE(policy, TABLE_BUCKETS, uint32_t)[number]; i != NO_HOST;
         i = hosts[i].next)
        visit(context, i);
}

void index_visit_name(const struct policy *policy, struct slice name, index_visitor *visit,
                      void *context)
{
    for (struct slice label; name.length; slice_cut(name, '.', &label, &name))
        visit_bucket(policy, name, false, visit, context);
    visit_bucket(policy, name, false, visit, context);
}

static void visit_around(const struct policy *policy, struct address address, index_visitor *visit,
                         void *context)
{
    for (size_t i = 0; i < policy->header->range_length_count; i++) {
        struct range range = range_around(address, policy->header->range_lengths[i]);
        visit_bucket(policy, SLICE_OF_BYTES(range), true, visit, context);
    }
}

void index_visit_address(const struct policy *policy, struct address address, index_visitor *visit,
                         void *context)
{
    SCOPED_BUFFER(carried);
    address_add_carried(address, &carried);
    visit_around(policy, address, visit, context);
    BUFFER_FOREACH(const struct address, inner, &carried)
        visit_around(policy, *inner, visit, context);
}
