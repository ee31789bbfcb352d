/* Translates a source's pattern for hosts and ports into ours. */
#include "policy/import/importer.h"

#include "common/pattern.h"
#include "policy/address_class.h"

/* Where HTTP is not spoken: SSH, mail, databases and git. Naming one of these asks for a tunnel. */
static const uint16_t tunnel_ports[] = {22, 25, 465, 587, 993, 3306, 5432, 6379, 9418, 27017};

struct translation {
    struct importer *importer;
    const struct dialect *dialect;
    const struct node *at;
    struct quotation quoted;
    struct clause model;
    struct buffer *out;
};

static void omit(const struct translation *translation, const char *what)
{
    import_omit(translation->importer, translation->at, "%s %s", translation->quoted.text, what);
}

static bool allows(const struct translation *translation)
{
    return translation->model.verdict == VERDICT_ALLOW;
}

static void add_range(const struct translation *translation, struct range range)
{
    static const struct machine unknown;
    struct clause clause = translation->model;
    clause.range = range;
    if (clause.verdict != VERDICT_DENY && range_is_metadata(range))
        omit(translation, "is dropped: no rule can open a cloud's metadata service");
    else if (allows(translation) && translation->dialect->public_only &&
             range_opens_private(range, &unknown))
        omit(translation, "is dropped: naming a private address opens it here, but not there");
    else
        import_add(translation->importer, translation->out, clause);
}

/* Adds the pattern that the three parts make. False if it is not one of ours. */
static bool add_name(const struct translation *translation, struct slice head, const char *middle,
                     struct slice tail)
{
    CLEANUP(string_free)
    char *text = string_format("%.*s%s%.*s", SLICE_ARGS(head), middle, SLICE_ARGS(tail));
    struct host pattern;
    struct error flaw;
    if (!host_pattern_parse(slice_of(text), &pattern, &flaw) || pattern.literal ||
        pattern.name[0] == '-' || slice_is(host_name(&pattern), "*"))
        return false;

    struct clause clause = translation->model;
    if (clause.verdict != VERDICT_DENY && name_is_metadata(host_name(&pattern))) {
        omit(translation, "is dropped: no rule can open a cloud's metadata service");
        return true;
    }
    if (allows(translation) && host_is_localhost(&pattern))
        omit(translation, "stays closed until its rule is given \"addresses: [127.0.0.1]\"");
    clause.host = import_keep(translation->importer, host_name(&pattern));
    import_add(translation->importer, translation->out, clause);
    return true;
}

static bool add_as_written(const struct translation *translation, struct slice name)
{
    return add_name(translation, name, "", SLICE(""));
}

/* Our "**" is every name but no address, so to restrict as much takes the two ranges too. */
static void add_everything(const struct translation *translation)
{
    add_as_written(translation, SLICE("**"));
    if (allows(translation))
        return;
    add_range(translation, range_around(address_loopback(true), 96));
    add_range(translation, range_around(address_loopback(false), 0));
}

static bool is_odd(char c)
{
    return !ascii_is_alnum(c) && c != '-' && c != '_' && c != '.' && !(c & 0x80);
}

/* Returns what lies from the first odd character to the last, which may be nothing. */
static struct slice find_oddity(struct slice name, struct slice *head, struct slice *tail)
{
    size_t first = 0, end = name.length;
    while (first < end && !is_odd(name.data[first]))
        first++;
    while (end > first && !is_odd(name.data[end - 1]))
        end--;
    *head = slice_first(name, first);
    *tail = slice_after(name, end);
    return slice_after(slice_first(name, end), first);
}

static bool add_domain(const struct translation *translation, struct slice domain, bool itself)
{
    struct slice head, tail;
    return !find_oddity(domain, &head, &tail).length &&
           add_name(translation, SLICE(""), "**.", domain) &&
           (!itself || add_as_written(translation, domain));
}

/* Spells out one set of characters, as in "api[12].x" and "api[1-3].x". */
static bool add_each_of_set(const struct translation *translation, struct slice name)
{
    struct slice head, tail, set = find_oddity(name, &head, &tail);
    if (!slice_skip(&set, SLICE("[")) || !slice_chop(&set, SLICE("]")) ||
        !slice_is_made_of(set, "-") || slice_has(slice_first(set, 1), '-'))
        return false;

    bool added = false;
    while (set.length) {
        bool spans = set.length >= 3 && set.data[1] == '-';
        for (char each[2] = {set.data[0]}; each[0] <= set.data[spans ? 2 : 0]; each[0]++)
            if (ascii_is_alnum(each[0]) || each[0] == '-')
                added |= add_name(translation, head, each, tail);
        set = slice_after(set, spans ? 3 : 1);
    }
    return added;
}

static bool add_exactly(const struct translation *translation, struct slice name)
{
    const struct dialect *dialect = translation->dialect;
    struct slice head, tail, oddity = find_oddity(name, &head, &tail), domain = name;
    if (allows(translation) && !dialect->typed && !slice_is_made_of(name, "-_.*[]"))
        return false;
    if (slice_is(name, "*") || slice_is(name, "**")) {
        bool valid = dialect->glob != GLOB_NONE || !allows(translation);
        if (valid)
            add_everything(translation);
        return valid;
    }
    if ((dialect->typed || !allows(translation)) && slice_skip(&domain, SLICE(".")))
        return add_domain(translation, domain, true);
    if (dialect->star != STAR_ONE_LABEL && slice_skip(&domain, SLICE("*.")))
        return add_domain(translation, domain, dialect->star == STAR_DOMAIN_AND_SUBDOMAINS);
    if (!oddity.length)
        return add_as_written(translation, name);
    if (dialect->glob == GLOB_NONE)
        return false;
    return add_each_of_set(translation, name) ||
           ((dialect->glob == GLOB_WITHIN_LABELS || slice_is(oddity, "**")) &&
            add_as_written(translation, name));
}

static void add_less(const struct translation *translation, struct slice name)
{
    /* Where "*." leads, the rest is taken literally, so it would match nothing there. */
    if (translation->dialect->glob == GLOB_ACROSS_LABELS && slice_is_made_of(name, "-_.*") &&
        !slice_starts_with(name, SLICE("*.")) && add_as_written(translation, name))
        omit(translation, "is narrowed: its \"*\" no longer crosses a dot");
    else
        omit(translation, "is dropped: it is not a host that can be allowed exactly");
}

/* Puts a wildcard in place of whatever is not understood, and keeps the labels around it. */
static void add_more(const struct translation *translation, struct slice name)
{
    struct slice head, tail, oddity = find_oddity(name, &head, &tail);
    if (!oddity.length) {
        omit(translation, "is dropped: no request can have such a host");
        return;
    }
    bool added = translation->dialect->glob == GLOB_WITHIN_LABELS &&
                 slice_is_made_of(oddity, "-_*?[]!^") && !slice_contains(oddity, SLICE("**")) &&
                 add_name(translation, head, "*", tail);
    while (head.length && !slice_ends_with(head, SLICE(".")))
        head.length--;
    tail = slice_after(tail, slice_find(tail, '.'));

    if (added || ((head.length || tail.length) && add_name(translation, head, "**", tail))) {
        omit(translation, "is widened to the nearest pattern that covers it");
    } else {
        add_everything(translation);
        omit(translation, "is widened to EVERY HOST, as no narrower pattern is sure to cover it");
    }
}

static bool read_ports(struct translation *translation, struct slice text)
{
    const struct dialect *dialect = translation->dialect;
    struct clause *model = &translation->model;
    bool usual = dialect->typed && allows(translation) && !text.data;
    bool may_tunnel = model->tunnel && allows(translation) && !model->methods && !model->paths;
    model->first_port = usual ? 0 : 1;
    model->last_port = usual ? 0 : UINT16_MAX;
    model->tunnel = false;
    if (!text.data || (dialect->ports && dialect->ranges && slice_is(text, "*")))
        return true;

    struct slice first = text, last = text;
    struct error flaw;
    uint16_t low, high;
    if (dialect->ranges && slice_has(text, '-'))
        slice_cut(text, '-', &first, &last);
    if (!dialect->ports || !port_parse(first, &low, &flaw) || !port_parse(last, &high, &flaw) ||
        low > high)
        return false;

    model->first_port = low;
    model->last_port = high;
    for (size_t i = 0; i < COUNT_OF(tunnel_ports); i++)
        model->tunnel |= may_tunnel && low == high && low == tunnel_ports[i];
    return true;
}

/* Recognises a range, perhaps with ports. As in Go, bits beyond its length are ignored. */
static bool split_range(struct slice text, struct range *range, struct slice *ports)
{
    struct slice first, rest, length;
    struct host host;
    struct error flaw;
    uint64_t bits;
    if (!slice_cut(text, '/', &first, &rest) || !host_parse(first, &host, &flaw) || !host.literal)
        return false;
    if (!slice_cut(rest, ':', &length, ports))
        *ports = (struct slice){0};
    unsigned width = slice_has(first, ':') ? 128 : 32;
    if (!slice_to_number(length, width, &bits))
        return false;
    *range = range_around(host.address, 128 - width + (unsigned)bits);
    return true;
}

/* Without a URL's scheme, user and path, where a password or a token may be. */
static struct slice strip_url(struct slice text)
{
    struct slice before, after;
    if (slice_cut(text, ':', &before, &after) && slice_skip(&after, SLICE("//")))
        text = after;
    while (slice_cut(text, '@', &before, &after))
        text = after;
    return slice_first(text, slice_find(text, '/'));
}

/* A lone word may be a token that was pasted by mistake, so only the likes of a host are shown. */
static struct quotation quote_host(struct slice name)
{
    return import_quote(slice_has(name, '.') || slice_is(name, "localhost") ? name : SLICE(""));
}

void import_host(struct importer *importer, const struct dialect *dialect, const struct node *at,
                 struct slice text, struct clause model, struct buffer *out)
{
    struct translation translation = {importer, dialect, at, .model = model, .out = out};
    struct slice name, ports;
    struct range range;
    struct host host;
    struct error flaw;

    if (slice_has(text, '\0')) {
        import_refuse(importer, at, "text cannot hold a NUL character");
        return;
    }
    text = allows(&translation) ? text : slice_trim(text);
    bool is_range = split_range(text, &range, &ports);
    struct slice bare = is_range ? text : strip_url(text);
    if (is_range)
        name = text;
    else
        authority_split(bare, &name, &ports);
    translation.quoted = quote_host(name);
    translation.model.line = at->line;
    translation.model.column = at->column;

    bool understood = read_ports(&translation, ports) && bare.length == text.length &&
                      (!is_range || dialect->ranges || !allows(&translation));
    if (!understood && allows(&translation)) {
        omit(&translation, bare.length < text.length
                               ? "is dropped: it is more than a host, with a scheme, user or path"
                               : "is dropped: its port or range is not valid in this format");
        return;
    }
    if (!understood)
        omit(&translation, "is widened to the whole host");

    if (is_range)
        add_range(&translation, range);
    else if (host_parse(name, &host, &flaw) && host.literal)
        add_range(&translation, range_of(host.address));
    else if (!add_exactly(&translation, name))
        (allows(&translation) ? add_less : add_more)(&translation, name);
}

void import_hosts(struct importer *importer, const struct dialect *dialect, const struct node *list,
                  struct clause model, struct buffer *out)
{
    for (size_t i = 0; i < node_length(list) && !importer->refused; i++) {
        const struct node *item = node_item(list, i);
        import_host(importer, dialect, item, import_text(importer, item), model, out);
    }
}
