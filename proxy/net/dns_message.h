/* Reads a DNS query and writes its answer (RFC 1035), for a server that knows only IPv4 addresses.
 */
#pragma once

#include "common/host.h"

#define DNS_PORT 53
#define DNS_QUERY_MAX 1232

enum dns_code {
    DNS_NO_ERROR,
    DNS_FORMAT_ERROR,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED,
    DNS_REFUSED,
};

struct dns_question {
    uint16_t id, flags;
    struct slice section; /* as it came, to be repeated; empty if it could not be read */
    enum dns_code code;   /* what the query alone decides; the rest is set if that is no error */
    struct host name;
    bool wants_ipv4;
};

/* False for a message that is no query, and gets no answer. */
MUST_USE bool dns_read_query(struct slice message, struct dns_question *question);

/* `address` is NULL for an answer with no record. */
void dns_write_answer(struct buffer *out, const struct dns_question *question, enum dns_code code,
                      const struct address *address, uint32_t seconds);
