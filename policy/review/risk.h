/* What makes a widening worth a second look. docs/review.md says what each means. */
#pragma once

#include "common/host.h"

/* From the gravest. */
enum risk {
    RISK_SECRET,
    RISK_UNMASKED,
    RISK_PRIVATE_RANGE,
    RISK_TUNNEL,
    RISK_PUBLIC_WILDCARD,
    RISK_OPEN_HOST,
    RISK_OWN_CREDENTIAL,
    RISK_WRITE_METHOD,
    RISK_EXPIRY_LIFTED,
    RISK_LIMIT_LIFTED,
    RISK_PAUSE_LIFTED,
    RISK_NO_REASON,
    RISK_COUNT
};

#define RISK_BIT(risk) (1U << (risk))

struct risk_info {
    const char *code, *meaning;
};

const struct risk_info *risk_info(enum risk risk);
enum risk risk_named(const char *code); /* RISK_COUNT if there is none */

/* A service at which a stranger can collect what is sent. */
struct open_host {
    const char *pattern;
    bool by_reading; /* a GET is enough, since the stranger sees its URL */
};

extern const struct open_host open_hosts[];
extern const size_t open_host_count;

bool host_is_open_to_anyone(const struct host *host, bool writes);

/* Whether a stranger could get a name that the pattern matches, or an address in the range. */
bool pattern_is_public(struct slice pattern);
bool range_is_vast(struct range range);

bool method_writes(struct slice method);
