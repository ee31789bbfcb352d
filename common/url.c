#include "common/url.h"

static const struct {
    const char *name;
    uint16_t port;
} schemes[] = {
    [SCHEME_TCP] = {"tcp", 0},
    [SCHEME_HTTP] = {"http", 80},
    [SCHEME_HTTPS] = {"https", 443},
};

const char *scheme_name(enum scheme scheme)
{
    return schemes[scheme].name;
}

uint16_t scheme_port(enum scheme scheme)
{
    return schemes[scheme].port;
}

bool url_split(struct slice text, struct url *url)
{
    struct slice name, rest;
    if (!slice_cut(text, ':', &name, &rest) || !slice_skip(&rest, SLICE("//")))
        return false;

    size_t end = SMALLER(slice_find(rest, '/'), slice_find(rest, '?'));
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (slice_is_nocase(name, schemes[i].name)) {
            *url = (struct url){(enum scheme)i, slice_first(rest, end), slice_after(rest, end)};
            return true;
        }
    }
    return false;
}

struct slice target_path(struct slice target)
{
    struct slice path = slice_first(target, slice_find(target, '?'));
    return path.length ? path : SLICE("/");
}

struct slice target_query(struct slice target)
{
    struct slice path, query;
    return slice_cut(target, '?', &path, &query) ? query : (struct slice){0};
}
