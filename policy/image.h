/*
 * The layout of a compiled policy. An image is a header and some tables, whose rows refer to each
 * other by position. It passes only between processes of one program, and is never stored.
 */
#pragma once

#include "common/address.h"
#include "common/grant.h"
#include "policy/geo.h"
#include "policy/revision.h"

#define EVERY_PROFILE UINT32_MAX
#define NO_HOST UINT32_MAX

/* For a question in a profile that the policy lacks. Only the common rules hold there. */
#define ABSENT_PROFILE (EVERY_PROFILE - 1)

/* Consecutive rows of a table, or bytes of the text. */
struct span {
    uint32_t first, count;
};

/* From the weakest to the one that wins. */
enum verdict {
    VERDICT_ALLOW,
    VERDICT_ASK,
    VERDICT_DENY,
};

struct rule {
    enum verdict kind;
    uint32_t profile;
    int64_t expires; /* the first moment at which it no longer holds */
    bool tunnel, optional, masks;
    enum own_credential own_credential;
    struct span hosts;
    struct span methods, paths, addresses, countries, asns; /* none means all */
    struct span secret;
    struct span name; /* as given, or else "FILE:LINE" */
    struct span file, reason, owner;
    uint32_t line, column;
};

static inline bool rule_tests_address(const struct rule *rule)
{
    return rule->addresses.count || rule->countries.count || rule->asns.count;
}

static inline fact_set rule_facts(const struct rule *rule)
{
    return (rule->countries.count ? FACT_COUNTRY : 0) | (rule->asns.count ? FACT_ASN : 0);
}

/* One entry of a rule's `hosts`. */
struct rule_host {
    uint32_t rule;
    uint32_t next;       /* in the same bucket of the index */
    struct span pattern; /* none for a range */
    struct range range;
    uint16_t first_port, last_port; /* 0 for the web's two, 80 and 443 */
};

static inline bool rule_host_has_port(const struct rule_host *host, uint16_t port)
{
    return host->first_port ? port >= host->first_port && port <= host->last_port
                            : port == 80 || port == 443;
}

struct rule_path {
    struct span as_sent, folded;
};

/* One naming of a file: as the policy itself, or by an include. */
struct source_file {
    struct span named, real;
    struct digest digest; /* empty if the file had been read already */
};

struct profile_limit {
    uint32_t profile;
    struct limit limit;
    struct span file;
    uint32_t line;
};

/* An include of a preset that does not say which version. */
struct unpinned {
    struct span preset, file;
    uint32_t line, column;
};

/* An item of `tests`. Whatever is empty was left out. */
struct policy_test {
    enum verdict verdict;
    struct span request, profile, address, country, asn, at;
    struct span secret, reason;
    struct span file;
    uint32_t line;
};

enum image_table {
    TABLE_RULES,    /* struct rule */
    TABLE_HOSTS,    /* struct rule_host */
    TABLE_METHODS,  /* struct span */
    TABLE_PATHS,    /* struct rule_path */
    TABLE_RANGES,   /* struct range */
    TABLE_PLACES,   /* struct place, with one of its fields set */
    TABLE_PROFILES, /* struct span; the first is the default */
    TABLE_LIMITS,   /* struct profile_limit */
    TABLE_PAUSES,   /* struct pause_trigger */
    TABLE_FILES,    /* struct source_file */
    TABLE_UNPINNED, /* struct unpinned */
    TABLE_TESTS,    /* struct policy_test */
    TABLE_EXPIRIES, /* int64_t: of the rules that have one */
    TABLE_GRANTED,  /* struct span: each secret that a rule names, once */
    TABLE_BUCKETS,  /* uint32_t, a power of two of them: the index of hosts */
    TABLE_TEXT,     /* char */
    TABLE_COUNT
};

struct image_header {
    struct span tables[TABLE_COUNT];                    /* in bytes */
    uint8_t range_lengths[128 + 1], range_length_count; /* those that the index has, in bits */
    struct digest digest;
};

struct policy {
    const struct image_header *header;
    size_t size;
    struct buffer memory; /* empty when the image is mapped */
    unsigned references;
};

#define POLICY_TABLE(policy, table, type)                          \
    ((const type *)(const void *)((const char *)(policy)->header + \
                                  (policy)->header->tables[table].first))
#define POLICY_ROWS(policy, table, type) ((policy)->header->tables[table].count / sizeof(type))

/* Declares `each`, which points to one row after another of a span of a policy's table. */
#define ROWS_FOREACH(type, each, policy, table, span)                         \
    for (const type *each = POLICY_TABLE(policy, table, type) + (span).first; \
         each < POLICY_TABLE(policy, table, type) + (span).first + (span).count; each++)

static inline struct slice policy_text(const struct policy *policy, struct span span)
{
    return (struct slice){POLICY_TABLE(policy, TABLE_TEXT, char) + span.first, span.count};
}

/* Appends an entry of `hosts` as a policy would have it. */
void policy_format_host(const struct policy *policy, const struct rule_host *host,
                        struct buffer *out);

/* An image under construction: the same tables, each in a buffer. */
struct draft {
    struct buffer tables[TABLE_COUNT];
};

struct span draft_add_text(struct draft *draft, struct slice text);

/* Appends a row, and extends `span` over it. */
void draft_add_row(struct draft *draft, enum image_table table, const void *row, size_t size,
                   struct span *span);

void draft_finish(struct draft *draft, struct digest digest, struct buffer *image);
void draft_free(struct draft *draft);
