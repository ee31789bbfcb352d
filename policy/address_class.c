#include "policy/address_class.h"

// clang-format off
#define V4(a, b, c, d, bits) {{{[10] = 0xff, 0xff, a, b, c, d}}, 96 + (bits)}
#define WORD(word) (word) >> 8, (word) & 0xff
#define V6(a, b, c, d, e, f, g, h, bits) \
    {{{WORD(a), WORD(b), WORD(c), WORD(d), WORD(e), WORD(f), WORD(g), WORD(h)}}, bits}
#define V6_PREFIX(a, b, c, bits) V6(a, b, c, 0, 0, 0, 0, 0, bits)
// clang-format on

/* After IANA's special-purpose address registries, with multicast and site-local added. */
static const struct range private_blocks[] = {
    V4(0, 0, 0, 0, 8),       /* this network */
    V4(10, 0, 0, 0, 8),      /* private */
    V4(100, 64, 0, 0, 10),   /* carrier NAT */
    V4(127, 0, 0, 0, 8),     /* loopback */
    V4(169, 254, 0, 0, 16),  /* link-local */
    V4(172, 16, 0, 0, 12),   /* private */
    V4(192, 0, 0, 0, 24),    /* protocol assignments */
    V4(192, 0, 2, 0, 24),    /* documentation */
    V4(192, 88, 99, 0, 24),  /* 6to4 relays */
    V4(192, 168, 0, 0, 16),  /* private */
    V4(198, 18, 0, 0, 15),   /* benchmarking */
    V4(198, 51, 100, 0, 24), /* documentation */
    V4(203, 0, 113, 0, 24),  /* documentation */
    V4(224, 0, 0, 0, 4),     /* multicast */
    V4(240, 0, 0, 0, 4),     /* reserved, broadcast */

    V6(0, 0, 0, 0, 0, 0, 0, 1, 128), /* loopback */
    V6_PREFIX(0x64, 0xff9b, 1, 48),  /* a site's NAT64 */
    V6_PREFIX(0x100, 0, 0, 63),      /* discard, dummy */
    V6_PREFIX(0x2001, 0, 0, 23),     /* protocol assignments, Teredo */
    V6_PREFIX(0x2001, 0xdb8, 0, 32), /* documentation */
    V6_PREFIX(0x2002, 0, 0, 16),     /* 6to4 */
    V6_PREFIX(0x3fff, 0, 0, 20),     /* documentation */
    V6_PREFIX(0x5f00, 0, 0, 16),     /* segment routing */
    V6_PREFIX(0xfc00, 0, 0, 7),      /* unique local */
    V6_PREFIX(0xfe80, 0, 0, 10),     /* link-local */
    V6_PREFIX(0xfec0, 0, 0, 10),     /* site-local */
    V6_PREFIX(0xff00, 0, 0, 8),      /* multicast */
};

/* Inside those blocks, but globally reachable. */
static const struct range public_exceptions[] = {
    V4(192, 0, 0, 9, 32),
    V4(192, 0, 0, 10, 32),
    V6(0x2001, 1, 0, 0, 0, 0, 0, 1, 128),
    V6(0x2001, 1, 0, 0, 0, 0, 0, 2, 127),
    V6_PREFIX(0x2001, 3, 0, 32),
    V6_PREFIX(0x2001, 4, 0x112, 48),
    V6_PREFIX(0x2001, 0x20, 0, 27),
};

static const struct range metadata_blocks[] = {
    V4(169, 254, 169, 254, 32), /* most clouds */
    V4(169, 254, 169, 252, 32), /* Google Kubernetes Engine */
    V4(169, 254, 170, 2, 32),   /* Amazon ECS */
    V4(169, 254, 170, 23, 32),  /* Amazon EKS */
    V4(169, 254, 0, 23, 32),    /* Tencent */
    V4(169, 254, 10, 10, 32),   /* Tencent */
    V4(169, 254, 42, 42, 32),   /* Scaleway */
    V4(168, 63, 129, 16, 32),   /* Azure's wire server, which looks public */
    V4(100, 100, 100, 200, 32), /* Alibaba */
    V4(192, 0, 0, 192, 32),     /* Oracle */

    V6_PREFIX(0xfd00, 0xec2, 0, 32),                   /* Amazon */
    V6(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254, 128),       /* Google */
    V6(0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe, 128), /* Oracle */
    V6(0xfd00, 0xa9fe, 0xa9fe, 0, 0, 0, 0, 1, 128),    /* Akamai */
    V6(0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42, 128),        /* Scaleway */
    V6(0xfe80, 0, 0, 0, 0, 0, 0xa9fe, 0xa9fe, 128),    /* OpenStack */
};

/* Refused by name too, since not all of them have a fixed address. */
const char *const metadata_names[] = {
    "metadata",
    "metadata.google.internal",
    "metadata.goog",
    "metadata.tencentyun.com",
    "instance-data",
    "instance-data.ec2.internal",
    "data-server",
    "api.metadata.cloud.ibm.com",
    NULL,
};

static const struct range global_unicast = V6_PREFIX(0x2000, 0, 0, 3);
static const struct range nat64 = V6_PREFIX(0x64, 0xff9b, 0, 96);

/* The ways that IPv6 carries IPv4: under which prefix, in which bytes, and whether inverted. */
static const struct wrapping {
    struct range prefix;
    uint8_t at[4];
    bool inverted;
} wrappings[] = {
    {V6_PREFIX(0, 0, 0, 96), {12, 13, 14, 15}, false},              /* compatible */
    {V6(0, 0, 0, 0, 0xffff, 0, 0, 0, 96), {12, 13, 14, 15}, false}, /* translated */
    {V6_PREFIX(0x64, 0xff9b, 0, 96), {12, 13, 14, 15}, false},      /* NAT64 */
    {V6_PREFIX(0x64, 0xff9b, 1, 48), {6, 7, 9, 10}, false},         /* a site's, as a /48 */
    {V6_PREFIX(0x64, 0xff9b, 1, 48), {7, 9, 10, 11}, false},        /* as a /56 */
    {V6_PREFIX(0x64, 0xff9b, 1, 48), {9, 10, 11, 12}, false},       /* as a /64 */
    {V6_PREFIX(0x64, 0xff9b, 1, 48), {12, 13, 14, 15}, false},      /* as a /96 */
    {V6_PREFIX(0x2002, 0, 0, 16), {2, 3, 4, 5}, false},             /* 6to4 */
    {V6_PREFIX(0x2001, 0, 0, 32), {4, 5, 6, 7}, false},             /* Teredo's server */
    {V6_PREFIX(0x2001, 0, 0, 32), {12, 13, 14, 15}, true},          /* Teredo's client */
};

struct carried {
    struct address addresses[COUNT_OF(wrappings) + 1];
    size_t count;
};

static struct address last_four_bytes(struct address address)
{
    return address_from_ipv4(address.bytes + 12);
}

static bool is_isatap(struct address address)
{
    return (address.bytes[8] & ~2) == 0 && memcmp(address.bytes + 9, "\x00\x5e\xfe", 3) == 0;
}

static void find_carried(struct address address, struct carried *carried)
{
    carried->count = 0;
    if (address_is_ipv4(address) || address_is_loopback(address))
        return;
    for (const struct wrapping *way = wrappings; way < wrappings + COUNT_OF(wrappings); way++) {
        if (!range_contains(way->prefix, address))
            continue;
        uint8_t bytes[4];
        for (size_t i = 0; i < 4; i++)
            bytes[i] = address.bytes[way->at[i]] ^ (way->inverted ? 0xff : 0);
        carried->addresses[carried->count++] = address_from_ipv4(bytes);
    }
    if (is_isatap(address))
        carried->addresses[carried->count++] = last_four_bytes(address);
}

struct address address_destination(struct address address)
{
    return range_contains(nat64, address) ? last_four_bytes(address) : address;
}

static bool within_any(struct range range, const struct range *blocks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (range_within(range, blocks[i]))
            return true;
    return false;
}

#define WITHIN_ANY(range, blocks) within_any(range, blocks, COUNT_OF(blocks))

static bool is_own(struct address address, const struct machine *machine)
{
    const struct address *own = BUFFER_ITEMS(&machine->addresses, struct address);
    for (size_t i = 0; i < BUFFER_COUNT(&machine->addresses, struct address); i++)
        if (address_equal(own[i], address))
            return true;
    return false;
}

static bool is_listener(struct endpoint endpoint, const struct machine *machine)
{
    /* Connecting to the unspecified address reaches this machine. */
    bool anywhere = address_is_unspecified(endpoint.address);
    const struct endpoint *listeners = BUFFER_ITEMS(&machine->listeners, struct endpoint);
    for (size_t i = 0; i < BUFFER_COUNT(&machine->listeners, struct endpoint); i++) {
        if (listeners[i].port != endpoint.port)
            continue;
        if (anywhere || address_equal(listeners[i].address, endpoint.address))
            return true;
        if (address_is_unspecified(listeners[i].address) &&
            (address_is_loopback(endpoint.address) || is_own(endpoint.address, machine)))
            return true;
    }
    return false;
}

static bool has_door(const struct machine *machine, struct address address, uint16_t port)
{
    struct endpoint endpoint = {address, port};
    return table_find(machine->doors, SLICE_OF_BYTES(endpoint));
}

/* The same for sandboxes' own listeners, of which there may be thousands. */
static bool is_door(struct endpoint to, const struct machine *machine)
{
    static const struct range unspecified[] = {V4(0, 0, 0, 0, 32), V6_PREFIX(0, 0, 0, 128)};
    if (!machine->doors || !machine->doors->count)
        return false;
    bool anywhere = address_is_unspecified(to.address);
    bool here = anywhere || address_is_loopback(to.address) || is_own(to.address, machine);
    for (size_t family = 0; here && family < COUNT_OF(unspecified); family++)
        if (has_door(machine, unspecified[family].first, to.port) ||
            (anywhere && has_door(machine, address_loopback(family == 0), to.port)))
            return true;
    return has_door(machine, to.address, to.port);
}

static enum address_class classify_one(struct endpoint endpoint, const struct machine *machine)
{
    struct range alone = range_of(endpoint.address);
    if (WITHIN_ANY(alone, metadata_blocks))
        return ADDRESS_METADATA;
    if (is_listener(endpoint, machine) || is_door(endpoint, machine))
        return ADDRESS_LISTENER;
    if (is_own(endpoint.address, machine))
        return ADDRESS_PRIVATE;
    if (WITHIN_ANY(alone, private_blocks))
        return WITHIN_ANY(alone, public_exceptions) ? ADDRESS_PUBLIC : ADDRESS_PRIVATE;
    return address_is_ipv4(endpoint.address) || range_contains(global_unicast, endpoint.address)
               ? ADDRESS_PUBLIC
               : ADDRESS_PRIVATE;
}

enum address_class address_classify(struct endpoint endpoint, const struct machine *machine)
{
    struct carried carried;
    find_carried(endpoint.address, &carried);
    endpoint.address = address_destination(endpoint.address);

    enum address_class worst = classify_one(endpoint, machine);
    for (size_t i = 0; i < carried.count; i++) {
        endpoint.address = carried.addresses[i];
        enum address_class class = classify_one(endpoint, machine);
        worst = LARGER(worst, class);
    }
    return worst;
}

bool range_admits(struct range range, struct address address)
{
    return range_contains(range, address) || range_contains(range, address_destination(address));
}

bool range_touches(struct range range, struct address address)
{
    struct carried carried;
    find_carried(address, &carried);
    for (size_t i = 0; i < carried.count; i++)
        if (range_contains(range, carried.addresses[i]))
            return true;
    return range_contains(range, address);
}

bool range_opens_private(struct range range, const struct machine *machine)
{
    return WITHIN_ANY(range, private_blocks) || (range.bits == 128 && is_own(range.first, machine));
}

bool range_is_metadata(struct range range)
{
    static const struct machine unknown;
    struct endpoint first = {.address = range.first};
    return range.bits == 128 ? address_classify(first, &unknown) == ADDRESS_METADATA
                             : WITHIN_ANY(range, metadata_blocks);
}

bool name_is_metadata(struct slice name)
{
    for (size_t i = 0; metadata_names[i]; i++)
        if (slice_is(name, metadata_names[i]))
            return true;
    return false;
}

void address_add_landmarks(struct buffer *ranges)
{
    static const struct range ipv4 = V4(0, 0, 0, 0, 0);
    BUFFER_PUSH(ranges, ipv4);
    BUFFER_PUSH(ranges, private_blocks);
    BUFFER_PUSH(ranges, public_exceptions);
    BUFFER_PUSH(ranges, metadata_blocks);
    BUFFER_PUSH(ranges, global_unicast);
    for (size_t i = 0; i < COUNT_OF(wrappings); i++)
        BUFFER_PUSH(ranges, wrappings[i].prefix);
}

void address_add_carried(struct address address, struct buffer *addresses)
{
    struct carried carried;
    find_carried(address, &carried);
    buffer_add_bytes(addresses, carried.addresses, carried.count * sizeof address);
}

void address_add_carriers(struct address base, struct address ipv4, struct buffer *addresses)
{
    struct address isatap = base;
    memcpy(isatap.bytes + 8, "\x00\x00\x5e\xfe", 4);
    memcpy(isatap.bytes + 12, ipv4.bytes + 12, 4);
    BUFFER_PUSH(addresses, isatap);
    for (const struct wrapping *way = wrappings; way < wrappings + COUNT_OF(wrappings); way++) {
        if (!range_contains(way->prefix, base))
            continue;
        for (size_t i = 0; i < 4; i++)
            base.bytes[way->at[i]] = ipv4.bytes[12 + i] ^ (way->inverted ? 0xff : 0);
        BUFFER_PUSH(addresses, base);
    }
}

struct address address_through_nat64(struct address ipv4)
{
    memcpy(ipv4.bytes, nat64.first.bytes, 12);
    return ipv4;
}

void machine_free(struct machine *machine)
{
    buffer_free(&machine->addresses);
    buffer_free(&machine->listeners);
}
