/*
 * Two policies side by side, as one list of entries: each is one host of one rule. An entry is
 * suspect if the other policy has none that says the same. Only a request that a suspect could
 * match can fare differently.
 */
#pragma once

#include "policy/decide.h"
#include "policy/review/numbering.h"

enum side {
    SIDE_OLD,
    SIDE_NEW,
    SIDE_COUNT
};

struct entry {
    enum side side;
    const struct policy *policy;
    const struct rule *rule;
    const struct rule_host *host;
    uint32_t profile; /* the pair's number for it, or EVERY_PROFILE */
    uint32_t terms;   /* the same for entries that differ only in their hosts */
    bool suspect;
};

struct pair_profile {
    struct slice name;
    uint32_t numbers[SIDE_COUNT]; /* ABSENT_PROFILE on a side that lacks it */
};

struct pair {
    const struct policy *policies[SIDE_COUNT];
    int64_t now; /* what has happened before this is of no interest */
    struct buffer entries;
    struct buffer profiles; /* the new policy's first, and then those that are gone */
    size_t live_profiles;

    /* The caller may set this, to be shown also the requests that only deny rules match. */
    bool weighs_denials;
};

void pair_open(struct pair *pair, const struct policy *old, const struct policy *fresh,
               int64_t now);
void pair_close(struct pair *pair);

static inline const struct entry *pair_entry(const struct pair *pair, uint32_t number)
{
    return &BUFFER_ITEMS(&pair->entries, struct entry)[number];
}

static inline const struct pair_profile *pair_profile(const struct pair *pair, uint32_t number)
{
    return &BUFFER_ITEMS(&pair->profiles, struct pair_profile)[number];
}

/* Declares `each`, which points to one entry after another. */
#define ENTRIES_FOREACH(each, pair, numbers)                                      \
    for (const uint32_t *each##_at = (numbers).items;                             \
         each##_at && each##_at < (numbers).items + (numbers).count; each##_at++) \
        for (const struct entry *each = pair_entry(pair, *each##_at); each; each = NULL)
