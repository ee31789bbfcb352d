/* Which addresses are public, which a rule has to open by name, and which never open. */
#pragma once

#include "common/host.h"
#include "common/table.h"

enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,  /* not globally reachable, or this machine's own */
    ADDRESS_LISTENER, /* eclusa itself */
    ADDRESS_METADATA,
};

/* What is known of the machine that eclusa runs on. All zeroes is nothing. */
struct machine {
    struct buffer addresses;   /* of struct address */
    struct buffer listeners;   /* of struct endpoint */
    const struct table *doors; /* sandboxes' own listeners, by the bytes of their endpoints */
};

void machine_free(struct machine *machine);

/* Where a packet for `address` ends up: past NAT64, at an IPv4 address. */
struct address address_destination(struct address address);

/* An IPv6 address that carries an IPv4 one is never classed as less than what it carries. */
enum address_class address_classify(struct endpoint endpoint, const struct machine *machine);

/* For allowing: the range holds the address, or the IPv4 address that NAT64 turns it into. */
bool range_admits(struct range range, struct address address);

/* For denying: the range holds the address, or any IPv4 address that it may carry. */
bool range_touches(struct range range, struct address address);

/* Whether naming this range opens private addresses: it lies wholly within one private block. */
bool range_opens_private(struct range range, const struct machine *machine);

bool range_is_metadata(struct range range);
bool name_is_metadata(struct slice name);
extern const char *const metadata_names[]; /* ends with NULL */

/* For whoever must try every kind of address. Each appends to an array. */
void address_add_landmarks(struct buffer *ranges); /* at whose edges a class can change */
void address_add_carried(struct address address, struct buffer *addresses);
void address_add_carriers(struct address base, struct address ipv4, struct buffer *addresses);
struct address address_through_nat64(struct address ipv4);
