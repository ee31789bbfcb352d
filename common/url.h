/* Schemes, and the parts of a URL or a request target. Nothing here decodes or normalises. */
#pragma once

#include "common/slice.h"

enum scheme {
    SCHEME_TCP, /* a connection, whatever it will carry: what CONNECT asks for */
    SCHEME_HTTP,
    SCHEME_HTTPS,
};

const char *scheme_name(enum scheme scheme);
uint16_t scheme_port(enum scheme scheme); /* 0 for SCHEME_TCP */

struct url {
    enum scheme scheme;
    struct slice authority;
    struct slice target; /* path and query; may be empty, or start with "?" */
};

/* False unless `text` starts with "http://", "https://" or "tcp://". */
MUST_USE bool url_split(struct slice text, struct url *url);

/* The target without its query. An empty path is "/". */
struct slice target_path(struct slice target);

/* What follows the "?". Its `data` is NULL if there is none. */
struct slice target_query(struct slice target);
