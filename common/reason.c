#include "common/reason.h"

#define DENIED(code, summary)                           \
    {                                                   \
        code, 403, true, "http_request_denied", summary \
    }
#define FAILED(code, status, proxy_error, summary) \
    {                                              \
        code, status, false, proxy_error, summary  \
    }

static const struct reason_info reasons[REASON_COUNT] = {
    [REASON_NOT_ALLOWED] = DENIED("not_allowed", "the egress policy does not allow this"),
    [REASON_DENIED_BY_RULE] = DENIED("denied_by_rule", "a rule of the egress policy denies this"),
    [REASON_METHOD_NOT_ALLOWED] =
        DENIED("method_not_allowed", "the egress policy does not allow this method here"),
    [REASON_PATH_NOT_ALLOWED] =
        DENIED("path_not_allowed", "the egress policy does not allow this path"),
    [REASON_RULE_EXPIRED] = DENIED("rule_expired", "the rule that allowed this has expired"),
    [REASON_PRIVATE_ADDRESS] = DENIED("private_address", "the address is private"),
    [REASON_METADATA_ADDRESS] = DENIED("metadata_address", "cloud metadata is never reachable"),
    [REASON_ADDRESS_NOT_ALLOWED] =
        DENIED("address_not_allowed", "the address is outside the allowed ranges"),
    [REASON_GEO_NOT_ALLOWED] =
        DENIED("geo_not_allowed", "the address is outside the allowed countries or networks"),
    [REASON_HOST_MISMATCH] = DENIED("host_mismatch", "the request names two different hosts"),
    [REASON_AMBIGUOUS_PATH] = DENIED("ambiguous_path", "the path has a dot-dot segment"),
    [REASON_APPROVAL_REQUIRED] = DENIED("approval_required", "this needs a person's approval"),
    [REASON_APPROVAL_DENIED] = DENIED("approval_denied", "a person has denied this"),

    [REASON_UNIDENTIFIED] = {"unidentified", 407, true, "http_request_denied",
                             "the proxy needs the sandbox's name and password"},
    [REASON_BAD_REQUEST] = {"bad_request", 400, true, "http_request_error",
                            "the request is malformed"},

    [REASON_SANDBOX_PAUSED] = DENIED("sandbox_paused", "the operator has paused this sandbox"),
    [REASON_RATE_LIMITED] = {"rate_limited", 429, true, "http_request_denied",
                             "the sandbox has reached a limit"},
    [REASON_BUDGET_SPENT] = {"budget_spent", 429, true, "http_request_denied",
                             "the sandbox has spent its budget of bytes"},

    [REASON_SECRET_MISSING] = DENIED("secret_missing", "the secret for this is not in the store"),
    [REASON_SECRET_NOT_BOUND] = DENIED("secret_not_bound", "the secret may not go to this host"),
    [REASON_SECRET_AMBIGUOUS] = DENIED("secret_ambiguous", "several secrets could apply"),
    [REASON_SECRET_UNAVAILABLE] = FAILED("secret_unavailable", 503, "proxy_internal_error",
                                         "the secret for this has no current value"),
    [REASON_OWN_CREDENTIAL] = DENIED("own_credential", "the request has a credential of its own"),

    [REASON_DNS_FAILED] = FAILED("dns_failed", 502, "dns_error", "the name did not resolve"),
    [REASON_CONNECT_FAILED] =
        FAILED("connect_failed", 502, "destination_unavailable", "the origin is unreachable"),
    [REASON_UPSTREAM_TLS] =
        FAILED("upstream_tls", 502, "tls_certificate_error", "TLS with the origin failed"),
    [REASON_UPSTREAM_ERROR] = FAILED("upstream_error", 502, "http_protocol_error",
                                     "the origin's reply is missing or malformed"),
    [REASON_UPSTREAM_PROXY_FAILED] = FAILED("upstream_proxy_failed", 502, "destination_unavailable",
                                            "the upstream proxy cannot be used"),
    [REASON_UPSTREAM_PROXY_PASSWORD] =
        FAILED("upstream_proxy_password", 502, "proxy_configuration_error",
               "the upstream proxy wants a password"),
    [REASON_UPSTREAM_PROXY_REFUSED] =
        FAILED("upstream_proxy_refused", 502, "destination_unavailable",
               "the upstream proxy does not allow this"),
    [REASON_TIMEOUT] = FAILED("timeout", 504, "http_response_timeout", "the wait was too long"),

    [REASON_AUDIT_UNAVAILABLE] = {"audit_unavailable", 503, true, "proxy_internal_error",
                                  "the audit log cannot be written"},
    [REASON_OVERLOADED] =
        FAILED("overloaded", 503, "connection_limit_reached", "the proxy is out of resources"),
    [REASON_SHUTTING_DOWN] =
        FAILED("shutting_down", 503, "proxy_internal_error", "the proxy is shutting down"),
    [REASON_CLIENT_CLOSED] =
        FAILED("client_closed", 400, "http_request_error", "the client went away"),
    [REASON_CLIENT_TLS] =
        FAILED("client_tls", 400, "tls_protocol_error", "TLS with the client failed"),
};

const struct reason_info *reason_info(enum reason reason)
{
    return &reasons[reason];
}
