#include "policy/rule.h"

#include "common/clock.h"
#include "common/pattern.h"
#include "policy/address_class.h"
#include "policy/decide.h"
#include "policy/method.h"
#include "policy/path.h"

#define RULE_NAME_MAX 200

enum rule_key {
    KEY_HOSTS,
    KEY_METHODS,
    KEY_PATHS,
    KEY_ADDRESSES,
    KEY_COUNTRIES,
    KEY_ASNS,
    KEY_TUNNEL,
    KEY_SECRET,
    KEY_OPTIONAL,
    KEY_OWN_CREDENTIAL,
    KEY_MASK,
    KEY_EXPIRES,
    KEY_NAME,
    KEY_REASON,
    KEY_OWNER,
    KEY_COUNT
};

struct reader {
    struct draft *draft;
    struct rule rule;
    struct error *error;
};

/* Reads one value of a key. Its error needs no position, which the caller adds. */
typedef bool value_reader(struct reader *reader, const struct node *value);

static bool read_ports(struct slice text, struct rule_host *host, struct error *error)
{
    if (slice_is(text, "*")) {
        host->first_port = 1;
        host->last_port = UINT16_MAX;
        return true;
    }
    struct slice first, last;
    if (!slice_cut(text, '-', &first, &last))
        last = first;
    if (!port_parse(first, &host->first_port, error) || !port_parse(last, &host->last_port, error))
        return false;
    return host->first_port <= host->last_port ||
           fail(error, "the ports \"%.*s\" run backwards", SLICE_ARGS(text));
}

/* Recognises "10.0.0.0/8", "fd00::/8" and "[fd00::]/8", each perhaps with ports after it. */
static bool split_range(struct slice text, struct buffer *range, struct slice *ports)
{
    struct slice address, rest, bits;
    struct address parsed;
    if (!slice_cut(text, '/', &address, &rest) || !rest.length || !ascii_is_digit(rest.data[0]))
        return false;
    if (!slice_cut(rest, ':', &bits, ports))
        *ports = (struct slice){0};
    if (slice_skip(&address, SLICE("[")) && !slice_chop(&address, SLICE("]")))
        slice_chop(&bits, SLICE("]"));
    buffer_printf(range, "%.*s/%.*s", SLICE_ARGS(address), SLICE_ARGS(bits));
    return address_parse(address, &parsed);
}

static bool refuse_metadata(const struct reader *reader, struct slice text)
{
    return fail(reader->error, "%.*s is a cloud metadata service, which no rule can open",
                SLICE_ARGS(text));
}

static bool read_host(struct reader *reader, const struct node *value)
{
    struct error *error = reader->error;
    struct slice text = slice_trim(value->text), name, ports;
    struct rule_host host = {
        .rule = (uint32_t)BUFFER_COUNT(&reader->draft->tables[TABLE_RULES], struct rule),
    };
    struct host pattern = {.literal = true};

    if (slice_starts_with(text, SLICE("-")))
        return fail(error, "an item of a list needs a space after its \"-\"");
    if (slice_has(text, ',') || slice_has(text, ' '))
        return fail(error, "write each host as an item of a list: [a.example, b.example]");

    SCOPED_BUFFER(range);
    if (split_range(text, &range, &ports)) {
        if (!range_parse(buffer_slice(&range), &host.range, error))
            return false;
    } else {
        if (!host_strip_url(&text, error))
            return false;
        authority_split(text, &name, &ports);
        if (!host_pattern_parse(name, &pattern, error))
            return false;
        if (pattern.literal)
            host.range = range_of(pattern.address);
        else
            host.pattern = draft_add_text(reader->draft, host_name(&pattern));
    }

    bool denies = reader->rule.kind == VERDICT_DENY;
    if (!ports.data && denies)
        ports = SLICE("*");
    if (ports.data && !read_ports(ports, &host, error))
        return false;
    if (!denies &&
        (pattern.literal ? range_is_metadata(host.range) : name_is_metadata(host_name(&pattern))))
        return refuse_metadata(reader, text);

    draft_add_row(reader->draft, TABLE_HOSTS, &host, sizeof host, &reader->rule.hosts);
    return true;
}

static bool read_method(struct reader *reader, const struct node *value)
{
    struct slice text = slice_trim(value->text);
    if (method_means_every(text))
        return fail(reader->error, "for every method, leave \"methods\" out");
    if (!method_can_be_named(text))
        return fail(reader->error, "\"%.80s\" is not a method; write a list such as [GET, HEAD]",
                    value->text.data);
    if (reader->rule.kind != VERDICT_DENY && method_is_never_forwarded(text))
        return fail(reader->error, "%.*s is never forwarded; remove it", SLICE_ARGS(text));

    struct span method = draft_add_text(reader->draft, text);
    draft_add_row(reader->draft, TABLE_METHODS, &method, sizeof method, &reader->rule.methods);
    return true;
}

static bool read_path(struct reader *reader, const struct node *value)
{
    struct error *error = reader->error;
    struct slice text = slice_trim(value->text);
    if (!slice_starts_with(text, SLICE("/")))
        return fail(error, "a path starts with \"/\"; every path is \"/**\"");
    if (slice_has(text, '?') || slice_has(text, '#'))
        return fail(error, "the query is never matched; end the path before \"?\" or \"#\"");
    if (slice_contains(text, SLICE(", /")))
        return fail(error, "write each path as an item of a list: [/a, /b]");

    CLEANUP(path_free) struct path path;
    path_read(&path, text);
    if (path.climbs)
        return fail(error, "a path with a \"..\" segment is always refused; remove it");
    if (!pattern_check(text, '/', error) || !pattern_check(buffer_slice(&path.folded), '/', error))
        return false;

    struct rule_path row;
    row.as_sent = draft_add_text(reader->draft, buffer_slice(&path.as_sent));
    row.folded = draft_add_text(reader->draft, buffer_slice(&path.folded));
    draft_add_row(reader->draft, TABLE_PATHS, &row, sizeof row, &reader->rule.paths);
    return true;
}

static bool read_address(struct reader *reader, const struct node *value)
{
    struct range range;
    if (!range_parse(slice_trim(value->text), &range, reader->error))
        return false;
    if (reader->rule.kind != VERDICT_DENY && range_is_metadata(range))
        return refuse_metadata(reader, value->text);
    draft_add_row(reader->draft, TABLE_RANGES, &range, sizeof range, &reader->rule.addresses);
    return true;
}

static bool read_country(struct reader *reader, const struct node *value)
{
    struct place place = {0};
    if (!country_parse(slice_trim(value->text), &place, reader->error))
        return false;
    draft_add_row(reader->draft, TABLE_PLACES, &place, sizeof place, &reader->rule.countries);
    return true;
}

static bool read_asn(struct reader *reader, const struct node *value)
{
    struct place place = {0};
    if (!asn_parse(slice_trim(value->text), &place, reader->error))
        return false;
    draft_add_row(reader->draft, TABLE_PLACES, &place, sizeof place, &reader->rule.asns);
    return true;
}

static bool read_secret(struct reader *reader, const struct node *value)
{
    reader->rule.secret = draft_add_text(reader->draft, value->text);
    if (slice_is(value->text, PROXY_PASSWORD))
        return fail(reader->error,
                    "this is the upstream proxy's password, which no rule can grant");
    return identifier_check(value->text, "secret", reader->error);
}

static bool read_own_credential(struct reader *reader, const struct node *value)
{
    static const char *const words[] = {
        [OWN_CREDENTIAL_KEEP] = "keep",
        [OWN_CREDENTIAL_REPLACE] = "replace",
        [OWN_CREDENTIAL_DENY] = "deny",
    };
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        reader->rule.own_credential = (enum own_credential)i;
        if (slice_is_nocase(value->text, words[i]))
            return true;
    }
    return fail(reader->error, "own_credential is replace, keep or deny");
}

static bool read_expires(struct reader *reader, const struct node *value)
{
    bool whole_day;
    if (!clock_parse(slice_trim(value->text), &reader->rule.expires, &whole_day, reader->error))
        return false;
    if (whole_day)
        reader->rule.expires += DAY;
    return true;
}

static bool read_name(struct reader *reader, const struct node *value)
{
    reader->rule.name = draft_add_text(reader->draft, value->text);
    return value->text.length <= RULE_NAME_MAX ||
           fail(reader->error, "a rule's name is at most %d bytes long", RULE_NAME_MAX);
}

static const struct key keys[KEY_COUNT] = {
    [KEY_HOSTS] = {"hosts", "host"},
    [KEY_METHODS] = {"methods", "method"},
    [KEY_PATHS] = {"paths", "path"},
    [KEY_ADDRESSES] = {"addresses", NULL},
    [KEY_COUNTRIES] = {"countries", "country"},
    [KEY_ASNS] = {"asns", "asn"},
    [KEY_TUNNEL] = {"tunnel", NULL},
    [KEY_SECRET] = {"secret", NULL},
    [KEY_OPTIONAL] = {"optional", NULL},
    [KEY_OWN_CREDENTIAL] = {"own_credential", NULL},
    [KEY_MASK] = {"mask", NULL},
    [KEY_EXPIRES] = {"expires", NULL},
    [KEY_NAME] = {"name", NULL},
    [KEY_REASON] = {"reason", NULL},
    [KEY_OWNER] = {"owner", NULL},
};

static bool read_one(struct reader *reader, const struct node *value, const char *what,
                     value_reader *read)
{
    return !value || (node_expect_text(value, what, reader->error) &&
                      (read(reader, value) || fail_here(value, reader->error)));
}

/* A list that is there but empty is refused: it could be meant as nothing, or as everything. */
static bool read_each(struct reader *reader, const struct node *list, const char *what,
                      value_reader *read)
{
    if (list && node_length(list) == 0)
        return fail_at(list, reader->error, "this list is empty; give it %s", what);
    for (size_t i = 0; list && i < node_length(list); i++)
        if (!read_one(reader, node_item(list, i), what, read))
            return false;
    return true;
}

static bool read_flag(struct reader *reader, const struct node *value, bool *flag)
{
    return !value || node_to_bool(value, flag, reader->error);
}

static bool read_remark(struct reader *reader, const struct node *value, struct span *remark)
{
    if (!value || value->kind == NODE_NULL)
        return true;
    *remark = draft_add_text(reader->draft, value->text);
    return node_expect_text(value, "a line of text", reader->error);
}

static bool overlaps_addresses(const struct reader *reader, struct range host)
{
    const struct range *ranges = BUFFER_ITEMS(&reader->draft->tables[TABLE_RANGES], struct range);
    struct span span = reader->rule.addresses;
    for (size_t i = span.first; i < span.first + span.count; i++)
        if (range_within(host, ranges[i]) || range_within(ranges[i], host))
            return true;
    return span.count == 0;
}

static bool check_consistent(const struct reader *reader, const struct node *const *values)
{
    const struct rule *rule = &reader->rule;
    struct error *error = reader->error;

    if (rule->kind == VERDICT_DENY && values[KEY_SECRET])
        return fail_at(values[KEY_SECRET], error, "a deny rule grants no secret; remove it");
    if (rule->kind == VERDICT_DENY && rule->tunnel)
        return fail_at(values[KEY_TUNNEL], error, "a deny rule covers tunnels anyway; remove it");

    static const enum rule_key need_inspection[] = {KEY_METHODS, KEY_PATHS, KEY_SECRET};
    for (size_t i = 0; i < COUNT_OF(need_inspection); i++)
        if (rule->tunnel && values[need_inspection[i]])
            return fail_at(values[need_inspection[i]], error,
                           "a tunnel's bytes pass unread, so \"%s\" cannot apply; remove one",
                           keys[need_inspection[i]].name);

    static const enum rule_key need_secret[] = {KEY_OPTIONAL, KEY_OWN_CREDENTIAL, KEY_MASK};
    for (size_t i = 0; i < COUNT_OF(need_secret); i++)
        if (values[need_secret[i]] && !values[KEY_SECRET])
            return fail_at(values[need_secret[i]], error, "\"%s\" has no effect without \"secret\"",
                           keys[need_secret[i]].name);

    const struct rule_host *hosts =
        BUFFER_ITEMS(&reader->draft->tables[TABLE_HOSTS], struct rule_host) +
        reader->rule.hosts.first;
    for (size_t i = 0; i < reader->rule.hosts.count; i++)
        if (!hosts[i].pattern.count && !overlaps_addresses(reader, hosts[i].range))
            return fail_at(node_item(values[KEY_HOSTS], i), error,
                           "%s is outside the rule's \"addresses\", so it could never match",
                           range_text(hosts[i].range).text);
    return true;
}

bool rule_read(struct draft *draft, struct rule rule, const struct node *node, struct error *error)
{
    const struct node *values[KEY_COUNT] = {[KEY_HOSTS] = node};
    if (node->kind == NODE_LIST)
        return fail_at(node, error, "a rule is a host, or keys such as \"hosts: [a, b]\"");
    if (node->kind == NODE_NULL)
        return fail_at(node, error, "this rule is empty; give it a host, or remove it");
    if (node->kind == NODE_MAPPING && !node_unpack(node, keys, KEY_COUNT, values, error))
        return false;
    if (!values[KEY_HOSTS])
        return fail_at(node, error, "this rule has no \"hosts\"; every name is \"**\"");

    rule.line = node->line;
    rule.column = node->column;
    rule.expires = NEVER;
    rule.masks = true;
    rule.own_credential = OWN_CREDENTIAL_REPLACE;
    struct reader reader = {.draft = draft, .rule = rule, .error = error};
    if (!read_each(&reader, values[KEY_HOSTS], "a host", read_host) ||
        !read_each(&reader, values[KEY_METHODS], "a method", read_method) ||
        !read_each(&reader, values[KEY_PATHS], "a path", read_path) ||
        !read_each(&reader, values[KEY_ADDRESSES], "an address", read_address) ||
        !read_each(&reader, values[KEY_COUNTRIES], "a country", read_country) ||
        !read_each(&reader, values[KEY_ASNS], "a network's number", read_asn) ||
        !read_one(&reader, values[KEY_SECRET], "a secret's name", read_secret) ||
        !read_one(&reader, values[KEY_OWN_CREDENTIAL], "a word", read_own_credential) ||
        !read_one(&reader, values[KEY_EXPIRES], "a date", read_expires) ||
        !read_one(&reader, values[KEY_NAME], "a name", read_name) ||
        !read_flag(&reader, values[KEY_TUNNEL], &reader.rule.tunnel) ||
        !read_flag(&reader, values[KEY_OPTIONAL], &reader.rule.optional) ||
        !read_flag(&reader, values[KEY_MASK], &reader.rule.masks) ||
        !read_remark(&reader, values[KEY_REASON], &reader.rule.reason) ||
        !read_remark(&reader, values[KEY_OWNER], &reader.rule.owner) ||
        !check_consistent(&reader, values))
        return false;

    if (!reader.rule.name.count) {
        /* Without the directory, so that records agree wherever the policy is checked out. */
        CLEANUP(string_free) char *name = string_format("%s:%u", basename(node->file), node->line);
        reader.rule.name = draft_add_text(draft, slice_of(name));
    }
    BUFFER_PUSH(&draft->tables[TABLE_RULES], reader.rule);
    return true;
}
