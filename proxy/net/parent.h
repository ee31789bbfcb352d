/*
 * The parent: the proxy that --upstream-proxy names, and which connections go through it. The way
 * to an origin follows from these settings alone, so no failure can change it.
 */
#pragma once

#include "common/host.h"
#include "common/url.h"

#define PARENT_EXCEPTIONS_MAX 64

struct exception {
    struct host pattern; /* empty for a range */
    struct range range;
};

/* All zeroes is no parent. It holds no pointer, so it can travel as its bytes. */
struct parent {
    enum scheme scheme;
    struct authority at;
    bool forwards; /* it is given plain HTTP as requests, rather than inside a CONNECT */
    bool resolves; /* it is given names that we have not looked up; it then forwards too */
    struct exception exceptions[PARENT_EXCEPTIONS_MAX];
    size_t exception_count;
};

enum passage {
    PASSAGE_DIRECT,
    PASSAGE_BY_ADDRESS, /* a CONNECT to the address that was vetted */
    PASSAGE_BY_NAME,    /* a CONNECT to a name, which the parent looks up */
    PASSAGE_FORWARDED,  /* a request with a whole URL, whose name it looks up too */
};

static inline bool parent_is_set(const struct parent *parent)
{
    return parent->at.port != 0;
}

MUST_USE bool parent_set_url(struct parent *parent, struct slice text, struct error *error);
void parent_format_url(struct buffer *out, const struct parent *parent);

/* Takes a host, a pattern, an address or a range. */
MUST_USE bool parent_add_exception(struct parent *parent, struct slice text, struct error *error);

/* Whether a name, or every name that a pattern matches, is sure to be reached directly. */
bool parent_excepts_names(const struct parent *parent, struct slice pattern);

/* Whether the host is left to the parent to look up. */
bool parent_resolves(const struct parent *parent, const struct host *host);

/* `address` is one of the host's, unless the parent resolves it. `plain` is for ordinary HTTP. */
enum passage parent_passage(const struct parent *parent, const struct host *host,
                            struct address address, bool plain);
