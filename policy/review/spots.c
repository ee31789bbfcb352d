#include "policy/review/spots.h"

static const struct address ordinary = {{[10] = 0xff, 0xff, 1, 2, 3, 4}};

static struct spot_range *range_at(const struct spots *spots, uint32_t number)
{
    return &BUFFER_ITEMS(&spots->ranges, struct spot_range)[number];
}

static struct spot_range *note_range(struct spots *spots, struct range range)
{
    struct spot_range fresh = {0};
    if (numbering_is_news(&spots->range_numbers, SLICE_OF_BYTES(range)))
        BUFFER_PUSH(&spots->ranges, fresh);
    spots->has_length[range.bits] = true;
    return range_at(spots, numbering_find(&spots->range_numbers, SLICE_OF_BYTES(range)));
}

static void note_ranges(struct spots *spots)
{
    const struct rule *last = NULL;
    for (uint32_t i = 0; i < BUFFER_COUNT(&spots->pair->entries, struct entry); i++) {
        const struct entry *entry = pair_entry(spots->pair, i);
        if (!entry->host->pattern.count)
            numbers_add(&note_range(spots, entry->host->range)->entries, i);
        if (entry->rule == last)
            continue;
        last = entry->rule;
        ROWS_FOREACH(struct range, range, entry->policy, TABLE_RANGES, last->addresses)
            note_range(spots, *range)->tells_groups_apart |= last->kind != VERDICT_ALLOW;
    }
}

static void find_ranges(const struct spots *spots, struct address address, struct buffer *found)
{
    SCOPED_BUFFER(forms);
    BUFFER_PUSH(&forms, address);
    address_add_carried(address, &forms);
    BUFFER_FOREACH(const struct address, form, &forms) {
        for (unsigned bits = 0; bits < COUNT_OF(spots->has_length); bits++) {
            if (!spots->has_length[bits])
                continue;
            struct range range = range_around(*form, bits);
            uint32_t number = numbering_find(&spots->range_numbers, SLICE_OF_BYTES(range));
            if (number != UNNUMBERED && range_contains(range, *form))
                numbers_add(found, 2 * number + range_admits(range, address));
            effort_spend(spots->effort, 5);
        }
    }
    numbers_settle(found);
}

/* Denied ranges with the same terms are one to a name, so they do not tell groups apart. */
static void join_group(struct spots *spots, struct spot *spot, uint32_t number)
{
    SCOPED_BUFFER(key);
    BUFFER_FOREACH(const uint32_t, each, &spot->entries) {
        const struct entry *entry = pair_entry(spots->pair, *each);
        if (entry->rule->kind == VERDICT_DENY)
            numbers_add(&key, entry->terms << 2 | entry->side << 1 | entry->suspect);
    }
    numbers_settle(&key);
    numbers_add(&key, UINT32_MAX - spot->private);
    BUFFER_FOREACH(const uint32_t, each, &spot->ranges)
        if (range_at(spots, *each / 2)->tells_groups_apart)
            numbers_add(&key, *each);

    struct spot_group fresh = {number, number};
    bool is_first = numbering_is_news(&spots->group_keys, buffer_slice(&key));
    if (is_first)
        BUFFER_PUSH(&spots->groups, fresh);
    spot->group = numbering_find(&spots->group_keys, buffer_slice(&key));
    struct spot_group *group = &BUFFER_ITEMS(&spots->groups, struct spot_group)[spot->group];
    if (!is_first)
        BUFFER_ITEMS(&spots->spots, struct spot)[group->last].next_in_group = number;
    group->last = number;
}

static void consider(struct spots *spots, struct address address)
{
    static const struct machine unknown;
    enum address_class class = address_classify((struct endpoint){.address = address}, &unknown);
    if (class > ADDRESS_PRIVATE || !effort_spend(spots->effort, 20))
        return;

    SCOPED_BUFFER(kind);
    find_ranges(spots, address, &kind);
    struct slice ranges = buffer_slice(&kind);
    struct spot spot = {address, class == ADDRESS_PRIVATE, .next_in_group = NO_SPOT};
    /* An IPv6 address of each private block can carry an IPv4 one in its own way. */
    SCOPED_BUFFER(carried);
    address_add_carried(address, &carried);
    const size_t traits[] = {class, address_is_ipv4(address), buffer_length(&carried)};
    BUFFER_PUSH(&kind, traits);
    if (!numbering_is_news(&spots->kinds, buffer_slice(&kind)))
        return;

    uint32_t number = (uint32_t)BUFFER_COUNT(&spots->spots, struct spot);
    buffer_add(&spot.ranges, slice_first(buffer_slice(&kind), ranges.length));
    BUFFER_FOREACH(const uint32_t, each, &spot.ranges) {
        buffer_add(&spot.entries, buffer_slice(&range_at(spots, *each / 2)->entries));
        numbers_add(&range_at(spots, *each / 2)->spots, number);
    }
    effort_spend(spots->effort, 10 * EFFORT_OF_KEEPING + buffer_length(&spot.entries));
    join_group(spots, &spot, number);
    BUFFER_PUSH(&spots->spots, spot);
}

/* The address after `address`, once all its bits from `bits` on have been set. */
static struct address after(struct address address, unsigned bits)
{
    for (unsigned bit = bits; bit < 128; bit++)
        address.bytes[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
    for (size_t i = sizeof address.bytes; i-- > 0 && ++address.bytes[i] == 0;)
        continue;
    return address;
}

static void add_edges(struct buffer *edges, struct range range)
{
    /* A range's second address makes the better example. */
    const struct address three[] = {after(range.first, 128), range.first,
                                    after(range.first, range.bits)};
    BUFFER_PUSH(edges, three);
    for (size_t i = 0; i < COUNT_OF(three); i++)
        address_add_carried(three[i], edges);
}

/* An IPv6 address meets the IPv4 ranges too, by the address that it carries. */
static void consider_carriers(struct spots *spots, const struct buffer *edges)
{
    SCOPED_BUFFER(carriers);
    SCOPED_BUFFER(ipv4);
    SCOPED_NUMBERING(groups);
    BUFFER_FOREACH(const struct spot, spot, &spots->spots) {
        if (!address_is_ipv4(spot->address))
            continue;
        struct address translated = address_through_nat64(spot->address);
        BUFFER_PUSH(&carriers, translated);
        if (numbering_is_news(&groups, SLICE_OF_BYTES(spot->group)))
            BUFFER_PUSH(&ipv4, spot->address);
    }
    BUFFER_FOREACH(const struct address, base, edges)
        BUFFER_FOREACH(const struct address, carried, &ipv4)
            if (!address_is_ipv4(*base) && effort_spend(spots->effort, EFFORT_OF_KEEPING))
                address_add_carriers(*base, *carried, &carriers);
    BUFFER_FOREACH(const struct address, carrier, &carriers)
        consider(spots, *carrier);
}

void spots_open(struct spots *spots, const struct pair *pair, struct effort *effort)
{
    *spots = (struct spots){.pair = pair, .effort = effort};
    note_ranges(spots);
    consider(spots, ordinary);
    if (!numbering_count(&spots->range_numbers))
        return;

    SCOPED_BUFFER(ranges);
    SCOPED_BUFFER(edges);
    for (uint32_t i = 0; i < numbering_count(&spots->range_numbers); i++)
        buffer_add(&ranges, numbering_key(&spots->range_numbers, i));
    address_add_landmarks(&ranges);
    BUFFER_FOREACH(const struct range, range, &ranges)
        add_edges(&edges, *range);
    BUFFER_FOREACH(const struct address, edge, &edges)
        consider(spots, *edge);
    consider_carriers(spots, &edges);
}

void spots_close(struct spots *spots)
{
    BUFFER_FOREACH(struct spot, spot, &spots->spots) {
        buffer_free(&spot->entries);
        buffer_free(&spot->ranges);
    }
    BUFFER_FOREACH(struct spot_range, range, &spots->ranges) {
        buffer_free(&range->entries);
        buffer_free(&range->spots);
    }
    BUFFER_FOREACH(struct buffer, answer, &spots->answers)
        buffer_free(answer);
    buffer_free(&spots->spots);
    buffer_free(&spots->groups);
    buffer_free(&spots->ranges);
    buffer_free(&spots->answers);
    numbering_free(&spots->range_numbers);
    numbering_free(&spots->kinds);
    numbering_free(&spots->group_keys);
    numbering_free(&spots->asked);
}

/* Appends the spot's ranges that are among `named`. */
static void add_shared(struct spots *spots, const struct spot *spot, const struct numbering *named,
                       struct buffer *shared)
{
    effort_spend(spots->effort, 5 + buffer_length(&spot->ranges));
    BUFFER_FOREACH(const uint32_t, each, &spot->ranges) {
        uint32_t range = *each / 2;
        if (numbering_find(named, SLICE_OF_BYTES(range)) != UNNUMBERED)
            numbers_add(shared, *each);
    }
}

static void choose(struct spots *spots, struct numbers ranges, struct buffer *chosen)
{
    SCOPED_NUMBERING(named);
    SCOPED_NUMBERING(seen);
    SCOPED_BUFFER(key);
    for (size_t i = 0; i < ranges.count; i++)
        numbering_add(&named, SLICE_OF_BYTES(ranges.items[i]));

    /* Of each group, one outside the ranges. No rule would open it if it were private. */
    BUFFER_FOREACH(const struct spot_group, group, &spots->groups) {
        for (uint32_t at = group->first; at != NO_SPOT && !spot_at(spots, at)->private;
             at = spot_at(spots, at)->next_in_group) {
            buffer_truncate(&key, 0);
            add_shared(spots, spot_at(spots, at), &named, &key);
            if (!buffer_length(&key)) {
                numbers_add(chosen, at);
                break;
            }
        }
    }
    for (size_t i = 0; i < ranges.count; i++) {
        BUFFER_FOREACH(const uint32_t, at, &range_at(spots, ranges.items[i])->spots) {
            buffer_truncate(&key, 0);
            numbers_add(&key, spot_at(spots, *at)->group);
            add_shared(spots, spot_at(spots, *at), &named, &key);
            if (numbering_is_news(&seen, buffer_slice(&key)))
                numbers_add(chosen, *at);
        }
    }
}

struct numbers spots_for_name(struct spots *spots, struct numbers entries)
{
    SCOPED_BUFFER(ranges);
    ENTRIES_FOREACH(entry, spots->pair, entries)
        ROWS_FOREACH(struct range, range, entry->policy, TABLE_RANGES, entry->rule->addresses)
            numbers_add(&ranges, numbering_find(&spots->range_numbers, SLICE_OF_BYTES(*range)));
    effort_spend(spots->effort, buffer_length(&ranges));
    numbers_settle(&ranges);

    if (numbering_is_news(&spots->asked, buffer_slice(&ranges))) {
        struct buffer chosen = {0};
        choose(spots, NUMBERS_OF(&ranges), &chosen);
        BUFFER_PUSH(&spots->answers, chosen);
    }
    uint32_t number = numbering_find(&spots->asked, buffer_slice(&ranges));
    return NUMBERS_OF(&BUFFER_ITEMS(&spots->answers, struct buffer)[number]);
}
