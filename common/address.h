/*
 * IP addresses, ranges and endpoints. An IPv4 address is held in its IPv4-mapped form, so
 * 10.0.0.1 and ::ffff:10.0.0.1 are the same value and no check can tell them apart.
 */
#pragma once

#include "common/error.h"
#include "common/slice.h"

#include <endian.h>
#include <sys/socket.h>

struct address {
    uint8_t bytes[16];
};

struct range {
    struct address first;
    uint8_t bits; /* of all 128, so 10.0.0.0/8 has 104 */
};

struct endpoint {
    struct address address;
    uint16_t port;
};

/* Returned by value, for use in an argument list: `printf("%s", address_text(a).text)`. */
struct address_text {
    char text[56];
};

struct address address_from_ipv4(const uint8_t bytes[4]);
struct address address_loopback(bool ipv4);
bool address_is_ipv4(struct address address);
bool address_is_loopback(struct address address);
bool address_is_unspecified(struct address address);
bool address_equal(struct address a, struct address b);

/* Reads a strict dotted quad, or an IPv6 address with no brackets or zone. */
MUST_USE bool address_parse(struct slice text, struct address *address);
struct address_text address_text(struct address address);

/* Reads "10.0.0.0/8", "fd00::/8" or a single address. */
MUST_USE bool range_parse(struct slice text, struct range *range, struct error *error);
struct address_text range_text(struct range range);
struct range range_of(struct address address);
struct range range_around(struct address address, unsigned bits);

/* How many of their first bits are the same. */
static inline unsigned address_common_bits(struct address a, struct address b)
{
    uint64_t ours[2], theirs[2];
    memcpy(ours, a.bytes, sizeof ours);
    memcpy(theirs, b.bytes, sizeof theirs);
    return ours[0] != theirs[0]   ? (unsigned)__builtin_clzll(be64toh(ours[0] ^ theirs[0]))
           : ours[1] != theirs[1] ? (unsigned)__builtin_clzll(be64toh(ours[1] ^ theirs[1])) + 64
                                  : 128;
}

/* An IPv6 range holds no IPv4 address, not even ::/0. */
static inline bool range_contains(struct range range, struct address address)
{
    return address_common_bits(range.first, address) >= range.bits &&
           address_is_ipv4(address) == address_is_ipv4(range.first);
}

static inline bool range_within(struct range inner, struct range outer)
{
    return inner.bits >= outer.bits && range_contains(outer, inner.first);
}

/* "10.0.0.1:443" or "[fd00::1]:443". */
struct address_text endpoint_text(struct endpoint endpoint);
socklen_t endpoint_to_socket(struct endpoint endpoint, struct sockaddr_storage *socket);

/* False for a family other than IPv4 and IPv6. */
MUST_USE bool endpoint_from_socket(const struct sockaddr *socket, struct endpoint *endpoint);
