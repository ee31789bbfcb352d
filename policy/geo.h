/* Where an address is: its country and its network, by the databases that the operator gave. */
#pragma once

#include "common/address.h"

/* All zeroes is nothing known. */
struct place {
    char country[3]; /* ISO 3166, in upper case */
    uint32_t asn;
};

struct atlas {
    struct place supposed; /* for any address, in place of what the databases say */
};

/* `atlas` may be NULL. With no address, only what is supposed is known. */
struct place atlas_locate(const struct atlas *atlas, const struct address *address);

/* The codes of all countries in turn, and then nothing. */
struct slice country_at(size_t index);

/* Each reads one value as a person typed it: "de"; "64500" or "AS64500". */
MUST_USE bool country_parse(struct slice text, struct place *place, struct error *error);
MUST_USE bool asn_parse(struct slice text, struct place *place, struct error *error);
