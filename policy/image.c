#include "policy/image.h"

#include "common/clock.h"
#include "common/table.h"
#include "policy/index.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct span draft_add_text(struct draft *draft, struct slice text)
{
    struct buffer *table = &draft->tables[TABLE_TEXT];
    struct span span = {(uint32_t)buffer_length(table), (uint32_t)text.length};
    buffer_add(table, text);
    return span;
}

void draft_add_row(struct draft *draft, enum image_table table, const void *row, size_t size,
                   struct span *span)
{
    if (span->count++ == 0)
        span->first = (uint32_t)(buffer_length(&draft->tables[table]) / size);
    buffer_add_bytes(&draft->tables[table], row, size);
}

/* So that putting a policy in force takes no walk through its rules. */
static void build_summaries(struct draft *draft)
{
    struct table named = {0};
    const struct buffer *rules = &draft->tables[TABLE_RULES];
    struct table_entry *entries = allocate(BUFFER_COUNT(rules, struct rule) * sizeof *entries);
    struct slice text = buffer_slice(&draft->tables[TABLE_TEXT]);
    BUFFER_FOREACH(const struct rule, rule, rules) {
        struct slice secret = {text.data + rule->secret.first, rule->secret.count};
        if (rule->expires != NEVER)
            BUFFER_PUSH(&draft->tables[TABLE_EXPIRIES], rule->expires);
        if (secret.length && !table_find(&named, secret)) {
            table_insert(&named, &entries[named.count], secret);
            BUFFER_PUSH(&draft->tables[TABLE_GRANTED], rule->secret);
        }
    }
    table_clear(&named, NULL);
    free(entries);
}

void draft_finish(struct draft *draft, struct digest digest, struct buffer *image)
{
    struct image_header header = {.digest = digest};
    index_build(draft, &header);
    build_summaries(draft);
    BUFFER_PUSH(image, header);
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        while (buffer_length(image) % _Alignof(max_align_t))
            buffer_add_char(image, '\0');
        struct slice table = buffer_slice(&draft->tables[i]);
        header.tables[i] = (struct span){(uint32_t)buffer_length(image), (uint32_t)table.length};
        buffer_add(image, table);
    }
    memcpy(image->data, &header, sizeof header);
}

void draft_free(struct draft *draft)
{
    for (size_t i = 0; i < TABLE_COUNT; i++)
        buffer_free(&draft->tables[i]);
}

static struct policy *new_policy(const void *image, size_t size)
{
    struct policy *policy = allocate(sizeof *policy);
    *policy = (struct policy){.header = image, .size = size, .references = 1};
    return policy;
}

struct policy *policy_adopt(struct buffer *image)
{
    struct policy *policy = new_policy(image->data, buffer_length(image));
    policy->memory = *image;
    *image = (struct buffer){0};
    return policy;
}

struct policy *policy_map(int fd, struct error *error)
{
    struct stat status;
    void *image = MAP_FAILED;
    if (fstat(fd, &status) == 0)
        image = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (image == MAP_FAILED) {
        error_set_errno(error, "cannot map the policy");
        return NULL;
    }
    return new_policy(image, (size_t)status.st_size);
}

struct policy *policy_retain(struct policy *policy)
{
    policy->references++;
    return policy;
}

void policy_release(struct policy *policy)
{
    if (!policy || --policy->references)
        return;
    if (policy->memory.data)
        buffer_free(&policy->memory);
    else
        munmap((void *)policy->header, policy->size);
    free(policy);
}

const char *policy_digest(const struct policy *policy)
{
    return policy->header->digest.text;
}

size_t policy_rule_count(const struct policy *policy)
{
    return POLICY_ROWS(policy, TABLE_RULES, struct rule);
}

size_t policy_secret_count(const struct policy *policy)
{
    return POLICY_ROWS(policy, TABLE_GRANTED, struct span);
}

struct slice policy_secret(const struct policy *policy, size_t index)
{
    return policy_text(policy, POLICY_TABLE(policy, TABLE_GRANTED, struct span)[index]);
}

void policy_format_host(const struct policy *policy, const struct rule_host *host,
                        struct buffer *out)
{
    const struct rule *rule = POLICY_TABLE(policy, TABLE_RULES, struct rule) + host->rule;
    bool every_port = host->first_port == 1 && host->last_port == UINT16_MAX;
    bool has_ports = rule->kind == VERDICT_DENY ? !every_port : host->first_port != 0;
    bool brackets = has_ports && host->range.bits == 128 && !address_is_ipv4(host->range.first);
    if (host->pattern.count)
        buffer_add(out, policy_text(policy, host->pattern));
    else
        buffer_printf(out, brackets ? "[%s]" : "%s", range_text(host->range).text);

    if (has_ports && every_port)
        buffer_add_string(out, ":*");
    else if (has_ports)
        buffer_printf(out, ":%u", host->first_port);
    if (!every_port && host->last_port != host->first_port)
        buffer_printf(out, "-%u", host->last_port);
}

bool policy_find_profile(const struct policy *policy, struct slice name, uint32_t *profile)
{
    const struct span *names = POLICY_TABLE(policy, TABLE_PROFILES, struct span);
    for (*profile = 0; *profile < POLICY_ROWS(policy, TABLE_PROFILES, struct span); ++*profile)
        if (slice_equal(policy_text(policy, names[*profile]), name))
            return true;
    return false;
}

void policy_limits(const struct policy *policy, uint32_t profile, struct limits *limits)
{
    const struct profile_limit *rows = POLICY_TABLE(policy, TABLE_LIMITS, struct profile_limit);
    const struct profile_limit *end =
        rows + POLICY_ROWS(policy, TABLE_LIMITS, struct profile_limit);
    bool own[MEASURE_COUNT] = {false};
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
        limits_lift(limits, measure);
    for (const struct profile_limit *row = rows; row < end; row++)
        own[row->limit.measure] |= row->profile == profile;
    for (const struct profile_limit *row = rows; row < end; row++)
        if (row->profile == (own[row->limit.measure] ? profile : EVERY_PROFILE))
            limits_lower(limits, row->limit);
}

int64_t policy_next_expiry(const struct policy *policy, int64_t now)
{
    const int64_t *expiries = POLICY_TABLE(policy, TABLE_EXPIRIES, int64_t);
    int64_t next = NEVER;
    for (size_t i = 0; i < POLICY_ROWS(policy, TABLE_EXPIRIES, int64_t); i++)
        if (expiries[i] > now)
            next = SMALLER(next, expiries[i]);
    return next;
}
