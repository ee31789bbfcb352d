#include "common/address.h"

#include <arpa/inet.h>
#include <stdio.h>

#define IPV4_OFFSET 12
#define IPV4_PREFIX_BITS 96

static const struct address ipv4_prefix = {{[10] = 0xff, [11] = 0xff}};

struct address address_from_ipv4(const uint8_t bytes[4])
{
    struct address address = ipv4_prefix;
    memcpy(address.bytes + IPV4_OFFSET, bytes, 4);
    return address;
}

struct address address_loopback(bool ipv4)
{
    return ipv4 ? address_from_ipv4((const uint8_t[]){127, 0, 0, 1}) : (struct address){{[15] = 1}};
}

bool address_is_ipv4(struct address address)
{
    return memcmp(address.bytes, ipv4_prefix.bytes, IPV4_OFFSET) == 0;
}

bool address_equal(struct address a, struct address b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

bool address_is_loopback(struct address address)
{
    return address_is_ipv4(address) ? address.bytes[IPV4_OFFSET] == 127
                                    : address_equal(address, address_loopback(false));
}

bool address_is_unspecified(struct address address)
{
    return address_equal(address, ipv4_prefix) || address_equal(address, (struct address){{0}});
}

bool address_parse(struct slice text, struct address *address)
{
    char string[INET6_ADDRSTRLEN] = {0};
    if (!text.length || text.length >= sizeof string || slice_has(text, '\0'))
        return false;
    memcpy(string, text.data, text.length);
    *address = ipv4_prefix;
    return slice_has(text, ':') ? inet_pton(AF_INET6, string, address->bytes) == 1
                                : inet_pton(AF_INET, string, address->bytes + IPV4_OFFSET) == 1;
}

struct address_text address_text(struct address address)
{
    struct address_text out;
    if (!address_is_ipv4(address)) {
        inet_ntop(AF_INET6, address.bytes, out.text, sizeof out.text);
        return out;
    }
    /* Most records have one, and inet_ntop would go through sprintf. */
    char *next = out.text;
    for (size_t i = IPV4_OFFSET; i < sizeof address.bytes; i++) {
        for (unsigned place = 100; place; place /= 10)
            if (address.bytes[i] >= place || place == 1)
                *next++ = (char)('0' + address.bytes[i] / place % 10);
        *next++ = '.';
    }
    next[-1] = '\0';
    return out;
}

static struct address keep_bits(struct address address, unsigned bits)
{
    if (bits < 128) {
        address.bytes[bits / 8] &= (uint8_t)(0xff00 >> bits % 8);
        memset(address.bytes + bits / 8 + 1, 0, 15 - bits / 8);
    }
    return address;
}

bool range_parse(struct slice text, struct range *range, struct error *error)
{
    struct slice first, length;
    bool has_length = slice_cut(text, '/', &first, &length);
    unsigned width = slice_has(first, ':') ? 128 : 32;
    uint64_t bits = width;
    struct address address;
    if (!address_parse(first, &address) || (has_length && !slice_to_number(length, width, &bits)))
        return fail(error, "\"%.*s\" is not an address or a range such as 10.20.0.0/16",
                    SLICE_ARGS(text));

    range->bits = (uint8_t)(128 - width + bits);
    range->first = keep_bits(address, range->bits);
    if (!address_equal(range->first, address))
        return fail(error, "\"%.*s\" is not the start of its range; write %s, or the address alone",
                    SLICE_ARGS(text), range_text(*range).text);
    return true;
}

struct address_text range_text(struct range range)
{
    struct address_text out = address_text(range.first);
    size_t used = strlen(out.text);
    if (range.bits < 128)
        snprintf(out.text + used, sizeof out.text - used, "/%d",
                 range.bits - (address_is_ipv4(range.first) ? IPV4_PREFIX_BITS : 0));
    return out;
}

struct range range_of(struct address address)
{
    return (struct range){address, 128};
}

struct range range_around(struct address address, unsigned bits)
{
    return (struct range){keep_bits(address, bits), (uint8_t)bits};
}

struct address_text endpoint_text(struct endpoint endpoint)
{
    struct address_text out;
    snprintf(out.text, sizeof out.text,
             address_is_ipv4(endpoint.address) ? "%.45s:%u" : "[%.45s]:%u",
             address_text(endpoint.address).text, endpoint.port);
    return out;
}

socklen_t endpoint_to_socket(struct endpoint endpoint, struct sockaddr_storage *socket)
{
    if (address_is_ipv4(endpoint.address)) {
        struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
        memcpy(&ipv4.sin_addr, endpoint.address.bytes + IPV4_OFFSET, sizeof ipv4.sin_addr);
        memcpy(socket, &ipv4, sizeof ipv4);
        return sizeof ipv4;
    }
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
    memcpy(&ipv6.sin6_addr, endpoint.address.bytes, sizeof ipv6.sin6_addr);
    memcpy(socket, &ipv6, sizeof ipv6);
    return sizeof ipv6;
}

bool endpoint_from_socket(const struct sockaddr *socket, struct endpoint *endpoint)
{
    if (socket->sa_family == AF_INET) {
        struct sockaddr_in ipv4;
        memcpy(&ipv4, socket, sizeof ipv4);
        endpoint->address = address_from_ipv4((const uint8_t *)&ipv4.sin_addr);
        endpoint->port = ntohs(ipv4.sin_port);
        return true;
    }
    if (socket->sa_family == AF_INET6) {
        struct sockaddr_in6 ipv6;
        memcpy(&ipv6, socket, sizeof ipv6);
        memcpy(endpoint->address.bytes, &ipv6.sin6_addr, sizeof ipv6.sin6_addr);
        endpoint->port = ntohs(ipv6.sin6_port);
        return true;
    }
    return false;
}
