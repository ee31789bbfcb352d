#include "proxy/net/parent.h"

#include "common/grant.h"
#include "common/pattern.h"

/* No message quotes the URL, in case it holds a password. */
bool parent_set_url(struct parent *parent, struct slice text, struct error *error)
{
    struct url url;
    if (slice_has(text, '@'))
        return fail(error, "a password in the URL would show in `ps`; leave it and the user out, "
                           "and store them with `" PROXY_PASSWORD_COMMAND "`");
    if (!url_split(text, &url) || url.scheme == SCHEME_TCP ||
        !slice_is(url.target, url.target.length ? "/" : "") ||
        !authority_parse_or(url.authority, scheme_port(url.scheme), &parent->at, error))
        return fail(error, "it is http://HOST:PORT or https://HOST:PORT, with nothing after that");
    parent->scheme = url.scheme;
    return true;
}

void parent_format_url(struct buffer *out, const struct parent *parent)
{
    buffer_printf(out, "%s://", scheme_name(parent->scheme));
    authority_format(out, &parent->at, 0);
}

bool parent_add_exception(struct parent *parent, struct slice text, struct error *error)
{
    struct exception exception = {0};
    struct slice name, port;
    authority_split(text, &name, &port);
    if (parent->exception_count == PARENT_EXCEPTIONS_MAX)
        return fail(error, "there can be at most %d", PARENT_EXCEPTIONS_MAX);
    if (slice_has(text, ','))
        return fail(error, "give it once for each host or range");

    if (slice_has(text, '/')) {
        if (!range_parse(text, &exception.range, error))
            return false;
    } else if (port.data) {
        return fail(error, "an exception holds on every port; write %.*s", SLICE_ARGS(name));
    } else if (!host_pattern_parse(name, &exception.pattern, error)) {
        return false;
    }
    if (exception.pattern.literal)
        exception = (struct exception){.range = range_of(exception.pattern.address)};
    parent->exceptions[parent->exception_count++] = exception;
    return true;
}

/* To the parent, localhost would be its own machine. */
static bool excepts_name(const struct parent *parent, const struct host *host)
{
    for (size_t i = 0; i < parent->exception_count; i++) {
        struct slice pattern = host_name(&parent->exceptions[i].pattern);
        if (pattern.length && host_pattern_matches(pattern, host))
            return true;
    }
    return host_is_localhost(host);
}

static bool excepts_address(const struct parent *parent, struct address address)
{
    for (size_t i = 0; i < parent->exception_count; i++)
        if (!parent->exceptions[i].pattern.length &&
            range_contains(parent->exceptions[i].range, address))
            return true;
    return false;
}

bool parent_excepts_names(const struct parent *parent, struct slice pattern)
{
    struct host host;
    if (!slice_has(pattern, '*'))
        return host_parse(pattern, &host, &(struct error){{0}}) && excepts_name(parent, &host);

    for (size_t i = 0; i < parent->exception_count; i++) {
        struct slice wider = host_name(&parent->exceptions[i].pattern);
        if (slice_equal(wider, pattern) ||
            (slice_skip(&wider, SLICE("**")) && slice_ends_with(pattern, wider)))
            return true;
    }
    return false;
}

bool parent_resolves(const struct parent *parent, const struct host *host)
{
    return parent->resolves && !host->literal && !excepts_name(parent, host);
}

enum passage parent_passage(const struct parent *parent, const struct host *host,
                            struct address address, bool plain)
{
    if (!parent_is_set(parent) || excepts_name(parent, host))
        return PASSAGE_DIRECT;
    bool by_name = parent_resolves(parent, host);
    if (!by_name && excepts_address(parent, address))
        return PASSAGE_DIRECT;
    if (plain && (parent->forwards || parent->resolves))
        return PASSAGE_FORWARDED;
    return by_name ? PASSAGE_BY_NAME : PASSAGE_BY_ADDRESS;
}
