#include "common/pattern.h"

bool pattern_check(struct slice pattern, char separator, struct error *error)
{
    const char *unit = separator == '.' ? "label" : "segment";
    struct slice rest = pattern, part, before, after;
    bool spans = false;
    while (slice_next(&rest, separator, &part)) {
        if (slice_is(part, "**")) {
            if (spans)
                return fail(error, "\"%.*s\" has \"**\" twice; a pattern may have it once",
                            SLICE_ARGS(pattern));
            spans = true;
        } else if (slice_cut(part, '*', &before, &after) && slice_has(after, '*')) {
            return fail(error, "in \"%.*s\", a %s may hold one \"*\", or be \"**\" alone",
                        SLICE_ARGS(pattern), unit);
        }
    }
    return true;
}

static bool part_matches(struct slice pattern, struct slice part)
{
    struct slice prefix, suffix;
    if (!slice_cut(pattern, '*', &prefix, &suffix))
        return slice_equal(pattern, part);
    return slice_skip(&part, prefix) && slice_ends_with(part, suffix);
}

/* Matches from the front up to "**", then from the back. What remains is what "**" covers. */
static bool matches(struct slice pattern, struct slice text, char separator, bool may_span_none)
{
    struct slice wanted, part;
    while (slice_next(&pattern, separator, &wanted)) {
        if (slice_is(wanted, "**")) {
            while (slice_next_back(&pattern, separator, &wanted))
                if (!slice_next_back(&text, separator, &part) || !part_matches(wanted, part))
                    return false;
            return may_span_none || text.data;
        }
        if (!slice_next(&text, separator, &part) || !part_matches(wanted, part))
            return false;
    }
    return !text.data;
}

bool path_pattern_matches(struct slice pattern, struct slice path)
{
    /* The commonest kind, a fixed beginning and then anything, need not be taken apart. */
    struct slice fixed = pattern;
    if (slice_chop(&fixed, SLICE("/**")) && !slice_has(fixed, '*'))
        return slice_skip(&path, fixed) && (!path.length || path.data[0] == '/');
    return matches(pattern, path, '/', true);
}

bool host_pattern_matches(struct slice pattern, const struct host *host)
{
    if (host->literal || !slice_has(pattern, '*'))
        return slice_equal(pattern, host_name(host));
    return matches(pattern, host_name(host), '.', false);
}

/* "10.0.*" and "10.*.0.1" are meant as addresses, which a name pattern would never match. */
static bool is_wild_address(struct slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!ascii_is_digit(text.data[i]) && text.data[i] != '.' && text.data[i] != '*')
            return false;
    return slice_has(text, '*') && ascii_is_digit(text.data[0]);
}

bool host_pattern_parse(struct slice text, struct host *pattern, struct error *error)
{
    if (slice_is(text, "*"))
        return fail(error, "\"*\" is a single label; for every name, write \"**\"");
    if (text.length > 1 && text.data[0] == '.')
        return fail(error, "\"%.*s\" starts with a dot; for its subdomains, write \"**%.*s\"",
                    SLICE_ARGS(text), SLICE_ARGS(text));
    if (is_wild_address(text))
        return fail(error, "\"%.*s\" matches no address; write a range such as 10.20.0.0/16",
                    SLICE_ARGS(text));

    SCOPED_BUFFER(ascii);
    return host_to_ascii(text, &ascii, error) &&
           host_parse_wild(buffer_slice(&ascii), pattern, error) &&
           pattern_check(host_name(pattern), '.', error);
}

bool host_strip_url(struct slice *text, struct error *error)
{
    struct slice scheme, rest, authority, path;
    if (slice_has(*text, '@'))
        return fail(error, "a host cannot have a user name or a password before it");
    if (slice_cut(*text, ':', &scheme, &rest) && slice_skip(&rest, SLICE("//"))) {
        if (!slice_is_nocase(scheme, "https") && !slice_is_nocase(scheme, "http"))
            return fail(error, "write a host, or host:port, without \"%.*s://\"",
                        SLICE_ARGS(scheme));
        *text = rest;
    }
    if (slice_cut(*text, '/', &authority, &path) && path.length)
        return fail(
            error,
            "a host has no path: write \"%.*s\" here, and put the path in a rule's \"paths\"",
            SLICE_ARGS(authority));
    *text = authority;
    return true;
}
