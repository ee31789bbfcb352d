/* Where an address is: its country and its network, by the databases that the operator gave. */
#pragma once

#include "common/address.h"

/* All zeroes is nothing known. */
struct place {
    char country[3]; /* ISO 3166, in upper case */
    uint32_t asn;
};

enum fact {
    FACT_COUNTRY = 1,
    FACT_ASN = 2,
    EVERY_FACT = FACT_COUNTRY | FACT_ASN,
};

typedef unsigned fact_set;

static inline fact_set place_facts(struct place place)
{
    return (place.country[0] ? FACT_COUNTRY : 0) | (place.asn ? FACT_ASN : 0);
}

struct atlas {
    struct place supposed;     /* for any address, in place of what the databases say */
    const struct geo_dbs *dbs; /* may be NULL */
};

/* `atlas` may be NULL. With no address, only what is supposed is known. */
struct place atlas_locate(const struct atlas *atlas, const struct address *address);

/* The codes of all countries in turn, and then nothing. */
struct slice country_at(size_t index);

/* Each reads one value as a person typed it: "de"; "64500" or "AS64500". */
MUST_USE bool country_parse(struct slice text, struct place *place, struct error *error);
MUST_USE bool asn_parse(struct slice text, struct place *place, struct error *error);
