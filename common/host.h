/*
 * Host names and literal addresses in the one form in which they are compared, looked up and
 * certified: ASCII, lower case, no final dot. Rules, requests and secrets all come through here.
 */
#pragma once

#include "common/address.h"
#include "common/buffer.h"

#define HOST_LENGTH_MAX 253
#define HOST_LABEL_MAX 63

struct host {
    char name[HOST_LENGTH_MAX + 1]; /* terminated; an IPv6 address has no brackets */
    uint8_t length;
    bool literal;
    struct address address; /* if literal */
};

struct authority {
    struct host host;
    uint16_t port; /* 0 if none was given */
};

static inline struct slice host_name(const struct host *host)
{
    return (struct slice){host->name, host->length};
}

static inline bool host_equal(const struct host *a, const struct host *b)
{
    return slice_equal(host_name(a), host_name(b));
}

/* RFC 6761, section 6.3. */
static inline bool host_is_localhost(const struct host *host)
{
    return slice_is(host_name(host), "localhost") ||
           slice_ends_with(host_name(host), SLICE(".localhost"));
}

/* Reads a name, a strict dotted quad or an IPv6 address, with or without brackets. ASCII only. */
MUST_USE bool host_parse(struct slice text, struct host *host, struct error *error);

void host_from_address(struct address address, struct host *host);

/* As `host_parse`, but a label may hold "*". The result is for `host_pattern`. */
MUST_USE bool host_parse_wild(struct slice text, struct host *host, struct error *error);

/* For what people type: spells accented labels in Punycode, as their clients will send them. */
MUST_USE bool host_to_ascii(struct slice text, struct buffer *out, struct error *error);

/* Divides "host:port" or "[::1]:port". With no port, as in a bare "::1", `port->data` is NULL. */
void authority_split(struct slice text, struct slice *host, struct slice *port);

/* Reads a port from 1 to 65535. */
MUST_USE bool port_parse(struct slice text, uint16_t *port, struct error *error);

/* Reads "host" or "host:port" as HTTP has them: an IPv6 address is in brackets. */
MUST_USE bool authority_parse(struct slice text, struct authority *authority, struct error *error);

/* The same, with `usual_port` for a port that is left out. */
MUST_USE bool authority_parse_or(struct slice text, uint16_t usual_port,
                                 struct authority *authority, struct error *error);

/* Appends "host:port", or the host alone when the port is `usual_port`. */
void authority_format(struct buffer *out, const struct authority *authority, uint16_t usual_port);
