/*
 * One address for each way in which a pair's ranges, and the classes of address, can take one.
 *
 * Every name may resolve to every spot, and a list of denied ranges may be long. So spots are put
 * in groups, within which a name fares alike unless its own rules have `addresses`.
 */
#pragma once

#include "policy/review/effort.h"
#include "policy/review/pair.h"

#define NO_SPOT UINT32_MAX

struct spot {
    struct address address;
    bool private;
    struct buffer entries; /* whose hosts are ranges that touch it */
    struct buffer ranges;  /* that touch it: twice the number, plus one if it admits it too */
    uint32_t group, next_in_group;
};

struct spot_range {
    struct buffer entries, spots;
    bool tells_groups_apart;
};

struct spot_group {
    uint32_t first, last;
    bool swept; /* the sweep has tried all of it, for one name */
};

struct spots {
    const struct pair *pair;
    struct effort *effort;
    struct buffer spots, groups;

    struct numbering range_numbers, kinds, group_keys;
    struct buffer ranges;
    bool has_length[128 + 1];

    struct numbering asked; /* sets of ranges, numbered as `answers` are */
    struct buffer answers;
};

void spots_open(struct spots *spots, const struct pair *pair, struct effort *effort);
void spots_close(struct spots *spots);

static inline const struct spot *spot_at(const struct spots *spots, uint32_t number)
{
    return &BUFFER_ITEMS(&spots->spots, struct spot)[number];
}

/* The spots to try for a name that these entries match. An ordinary public one is the first. */
struct numbers spots_for_name(struct spots *spots, struct numbers entries);
