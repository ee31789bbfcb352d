/* Why a request was refused or cut short: the codes that replies, records and `policy check` use.
 */
#pragma once

#include "common/base.h"

enum reason {
    REASON_NONE,

    REASON_NOT_ALLOWED,
    REASON_DENIED_BY_RULE,
    REASON_METHOD_NOT_ALLOWED,
    REASON_PATH_NOT_ALLOWED,
    REASON_RULE_EXPIRED,
    REASON_PRIVATE_ADDRESS,
    REASON_METADATA_ADDRESS,
    REASON_ADDRESS_NOT_ALLOWED,
    REASON_GEO_NOT_ALLOWED,
    REASON_HOST_MISMATCH,
    REASON_AMBIGUOUS_PATH,
    REASON_APPROVAL_REQUIRED,
    REASON_APPROVAL_DENIED,

    REASON_UNIDENTIFIED,
    REASON_BAD_REQUEST,

    REASON_SANDBOX_PAUSED,
    REASON_RATE_LIMITED,
    REASON_BUDGET_SPENT,

    REASON_SECRET_MISSING,
    REASON_SECRET_NOT_BOUND,
    REASON_SECRET_AMBIGUOUS,
    REASON_SECRET_UNAVAILABLE,
    REASON_OWN_CREDENTIAL,

    REASON_DNS_FAILED,
    REASON_CONNECT_FAILED,
    REASON_UPSTREAM_TLS,
    REASON_UPSTREAM_ERROR,
    REASON_UPSTREAM_PROXY_FAILED,
    REASON_UPSTREAM_PROXY_PASSWORD,
    REASON_UPSTREAM_PROXY_REFUSED,
    REASON_TIMEOUT,

    REASON_AUDIT_UNAVAILABLE,
    REASON_OVERLOADED,
    REASON_SHUTTING_DOWN,
    REASON_CLIENT_CLOSED,
    REASON_CLIENT_TLS,

    REASON_COUNT
};

struct reason_info {
    const char *code;
    unsigned status;
    bool denial;             /* eclusa said no, as opposed to something having gone wrong */
    const char *proxy_error; /* RFC 9209's name for it */
    const char *summary;     /* short enough for a status line */
};

const struct reason_info *reason_info(enum reason reason);
