/* Writes a proposal as a policy file, with its evidence in comments. */
#include "common/json.h"
#include "policy/item.h"
#include "policy/review/learn.h"

#define COUNTS_COLUMN_MAX 60
#define SHOWN_LEFT_OUT_MAX 200

struct page {
    struct buffer *out;
    int indent;
    bool disabled; /* the rule that is being written is commented out */
};

/* Unlike `json_text`, NULL if there is none. */
static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool text_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(text_of(object, key), text) == 0;
}

static const char *plural(long long count)
{
    return count == 1 ? "" : "s";
}

/* Only printable ASCII: YAML ends a line at some other characters, and refuses more. */
PRINTF_LIKE(2, 3) static void comment(const struct page *page, const char *format, ...)
{
    struct error text;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&text, format, arguments);
    va_end(arguments);

    buffer_printf(page->out, "%*s#%s", page->indent, "", *text.message ? " " : "");
    for (const char *c = text.message; *c; c++)
        buffer_printf(page->out, *c >= ' ' && *c <= '~' ? "%c" : "\\x%02x", (uint8_t)*c);
    buffer_add_char(page->out, '\n');
}

static void begin_line(const struct page *page, const char *text)
{
    buffer_printf(page->out, "%*s%s%s", page->indent, "", page->disabled ? "# " : "", text);
}

static void add_line(const struct page *page, const char *before, const char *value,
                     const char *after)
{
    if (value) {
        begin_line(page, before);
        item_spell_scalar(page->out, slice_of(value));
        buffer_printf(page->out, "%s\n", after);
    }
}

static void add_methods(const struct page *page, const json_t *methods)
{
    for (size_t i = 0; i < json_array_size(methods); i++) {
        if (!i)
            begin_line(page, "  methods: [");
        item_spell_scalar(page->out, slice_of(json_string_value(json_array_get(methods, i))));
        buffer_add_string(page->out, i + 1 < json_array_size(methods) ? ", " : "]\n");
    }
}

static void add_paths(const struct page *page, const json_t *rule)
{
    const json_t *paths = json_object_get(rule, "paths"), *path;
    const json_t *examples = json_object_get(rule, "path_examples");
    size_t i, width = 0;
    if (json_array_size(paths) <= 1 && !json_object_size(examples)) {
        add_line(page, "  paths: [", json_string_value(json_array_get(paths, 0)), "]");
        return;
    }
    json_array_foreach(paths, i, path) {
        SCOPED_BUFFER(value);
        item_spell_scalar(&value, slice_of(json_string_value(path)));
        width = LARGER(width, SMALLER(buffer_length(&value), COUNTS_COLUMN_MAX));
    }

    begin_line(page, "  paths:\n");
    json_array_foreach(paths, i, path) {
        SCOPED_BUFFER(value);
        item_spell_scalar(&value, slice_of(json_string_value(path)));
        begin_line(page, "    - ");
        buffer_printf(page->out, "%-*s  # %lld", (int)width, buffer_string(&value),
                      json_count(json_object_get(rule, "path_counts"), json_string_value(path)));
        const char *example = json_text(examples, json_string_value(path));
        buffer_printf(page->out, "%s%s\n", *example ? ", like " : "", example);
    }
}

static void add_obstacle(const struct page *page, const char *before, const json_t *object)
{
    const char *rule = text_of(object, "rule");
    comment(page, "%s%s%s%s%s.", before, text_of(object, "message"), rule ? " (" : "",
            rule ? rule : "", rule ? ")" : "");
}

/* The sandbox may have meant its own webhook or bucket, but the pattern does not. */
static void add_cautions(const struct page *page, const json_t *rule)
{
    const json_t *methods = json_object_get(rule, "methods"), *path;
    size_t reads = (size_t)json_list_has(methods, "GET") + json_list_has(methods, "HEAD"), i;
    bool wild = false, wild_first = false;
    json_array_foreach(json_object_get(rule, "paths"), i, path) {
        struct slice rest = slice_after(slice_of(json_string_value(path)), 1);
        wild |= slice_has(rest, '*');
        wild_first |= slice_find(rest, '*') < slice_find(rest, '/');
    }
    if (wild && json_array_size(methods) > reads)
        comment(page, "Check each *: it may let the sandbox write to a stranger's.");
    else if (wild_first)
        comment(page,
                "Check each * in a first segment: it may match a stranger's account or bucket.");
}

static void add_evidence(const struct page *page, const json_t *rule)
{
    long long count = json_count(rule, "count"), refused = json_count(rule, "refused");
    bool tunnel = text_is(rule, "seen", "tunnels"), blind = text_is(rule, "seen", "connections");
    SCOPED_BUFFER(text);
    buffer_printf(&text, "%lld %s%s", count, tunnel || blind ? "connection" : "request",
                  plural(count));
    if (text_is(rule, "scheme", "http"))
        buffer_add_string(&text, " in plain HTTP");
    if (refused)
        buffer_printf(&text, ", %lld refused at the time", refused);
    comment(page, "%s.", buffer_string(&text));

    if (tunnel)
        comment(page, "A tunnel's bytes pass unread.");
    if (blind)
        comment(page,
                "No request was seen, so reading is a guess. Learn again with this in force.");
    if (text_is(rule, "seen", "methods"))
        comment(page, "The log has no paths, so this allows them all.");
    add_cautions(page, rule);
    if (text_of(rule, "preset"))
        comment(page, "The preset %s allows this and more.", text_of(rule, "preset"));
    if (page->disabled)
        add_obstacle(page, "Only a suggestion: ", rule);
}

/* A rule grants one secret, so it is repeated for each. */
static void add_rule(const struct page *page, const json_t *rule)
{
    const json_t *secrets = json_object_get(rule, "secrets");
    add_evidence(page, rule);
    for (size_t i = 0; i < LARGER(json_array_size(secrets), 1); i++) {
        add_line(page, "- hosts: [", text_of(rule, "host"), "]");
        add_methods(page, json_object_get(rule, "methods"));
        add_paths(page, rule);
        add_line(page, "  addresses: [", text_of(rule, "address"), "]");
        add_line(page, "  secret: ", json_string_value(json_array_get(secrets, i)), "");
        if (json_is_true(json_object_get(rule, "tunnel")))
            begin_line(page, "  tunnel: true\n");
    }
}

/* An object with an array for each profile: its rules, then its suggestions. */
static json_t *gather_profiles(const json_t *proposal)
{
    static const char *const lists[] = {"rules", "suggestions", "new_profiles"};
    json_t *profiles = allocated(json_object()), *item;
    for (size_t list = 0, i; list < COUNT_OF(lists); list++) {
        json_array_foreach(json_object_get(proposal, lists[list]), i, item) {
            bool is_rule = json_is_object(item);
            const char *name = is_rule ? text_of(item, "profile") : json_string_value(item);
            if (!json_object_get(profiles, name))
                json_object_set_new(profiles, name, json_array());
            if (is_rule)
                json_array_append(json_object_get(profiles, name), item);
        }
    }
    return profiles;
}

static void add_allow(struct buffer *out, int indent, const json_t *rules)
{
    const json_t *rule;
    size_t i;
    buffer_printf(out, "%*sallow:\n", indent, "");
    json_array_foreach(rules, i, rule) {
        buffer_add_string(out, i ? "\n" : "");
        add_rule(&(struct page){out, indent + 2, text_of(rule, "why") != NULL}, rule);
    }
}

/* Rules at the top hold in every profile, so they go there only if there is just the one. */
static void add_profiles(const json_t *proposal, json_t *profiles, struct buffer *out)
{
    bool by_profile = json_is_true(json_object_get(proposal, "by_profile"));
    const char *name;
    const json_t *rules;
    if (by_profile && json_object_size(profiles))
        buffer_add_string(out, "profiles:");
    json_object_foreach(profiles, name, rules) {
        struct page page = {out, 2, false};
        buffer_add_string(out, by_profile ? "\n" : "");
        if (json_list_has(json_object_get(proposal, "new_profiles"), name))
            comment(&page,
                    "The policy lacks this profile. Naming it gives it the common rules too.");
        if (by_profile)
            add_line(&page, "", name, ":");
        add_allow(out, by_profile ? 4 : 0, rules);
    }
}

static void add_summary(const struct page *page, const json_t *counts)
{
    static const char *const lines[][2] = {
        {"requests", "recorded"},
        {"allowed", "  allowed already"},
        {"rules", "  allowed by the rules below"},
        {"suggestions", "  in suggestions, which are commented out"},
        {"left_out", "  left out, and listed at the end"},
        {"unplaced", "  left out, as a rule turns on where their address is: give --geo-db"},
        {"omitted", "  left out, and too many to list"},
        {"unjudged", "more that no policy saw: unidentified, malformed or only counted"},
        {"unreadable", "more that cannot be read"},
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (!i || json_count(counts, lines[i][0]))
            comment(page, "%9lld %s", json_count(counts, lines[i][0]), lines[i][1]);
}

static void add_left_out(const struct page *page, const json_t *list)
{
    size_t count = json_array_size(list);
    buffer_add_string(page->out, count ? "\n# Left out:\n" : "");
    for (size_t i = 0; i < SMALLER(count, SHOWN_LEFT_OUT_MAX); i++) {
        const json_t *item = json_array_get(list, i);
        bool usual = text_is(item, "profile", DEFAULT_PROFILE_NAME);
        comment(page, "%9lld like %s%s%s", json_count(item, "count"), text_of(item, "example"),
                usual ? "" : " in the profile ", usual ? "" : text_of(item, "profile"));
        add_obstacle(page, "          because ", item);
    }
    if (count > SHOWN_LEFT_OUT_MAX)
        comment(page, "--json lists %zu more.", count - SHOWN_LEFT_OUT_MAX);
}

void learn_format(const json_t *proposal, struct buffer *out)
{
    struct page page = {out, 0, false};
    const json_t *counts = json_object_get(proposal, "counts");
    long long requests = json_count(counts, "requests");
    json_auto_t *profiles = gather_profiles(proposal);
    if (json_object_size(profiles)) {
        comment(&page, "Rules to add to %s, proposed by `eclusa policy learn`.",
                text_of(proposal, "policy"));
        comment(&page, "A sandbox chose these hosts and paths: review each, and give it a reason.");
    } else if (requests ? json_count(counts, "allowed") < requests
                        : json_count(counts, "unreadable")) {
        comment(&page, "No rule can be proposed for %s.", text_of(proposal, "policy"));
    } else {
        comment(&page, "There is nothing to learn for %s.", text_of(proposal, "policy"));
    }
    comment(&page, "%s", "");
    add_summary(&page, counts);
    buffer_add_string(out, "version: 1\n");
    add_profiles(proposal, profiles, out);
    add_left_out(&page, json_object_get(proposal, "left_out"));
}
