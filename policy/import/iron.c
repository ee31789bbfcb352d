/* iron-proxy's configuration: a pipeline of transforms, any of which may reject a request. */
#include "policy/import/importer.h"

/* These change or record a request, and let it go on. Any other might reject it. */
static const char harmless_transforms[] =
    "annotate body_capture header_allowlist oauth_token gcp_auth gcp_id_token aws_auth hmac_sign";

static bool respell_path(struct slice path, struct buffer *out)
{
    /* What stands before a final star and its slash is a prefix, and is taken literally. */
    if (slice_chop(&path, SLICE("/*"))) {
        buffer_printf(out, "%.*s/**", SLICE_ARGS(path));
        return !slice_has(path, '*');
    }
    /* Elsewhere no run of stars leaves its segment. */
    for (size_t i = 0; i < path.length; i++)
        if (!i || path.data[i] != '*' || path.data[i - 1] != '*')
            buffer_add_char(out, path.data[i]);
    return true;
}

static const struct dialect dialect = {
    .star = STAR_DOMAIN_AND_SUBDOMAINS,
    .glob = GLOB_ACROSS_LABELS,
    .any_method = "*",
    .respell_path = respell_path,
};

static const struct dialect cidr_dialect = {.ranges = true};

bool iron_recognise(const struct node *root)
{
    const struct node *proxy = node_find(root, "proxy");
    return node_find(root, "transforms") || (proxy && node_find(proxy, "upstream_deny_cidrs"));
}

static void read_rules(struct importer *importer, const struct node *rules, struct clause model,
                       struct buffer *out)
{
    for (size_t i = 0; i < node_length(rules); i++) {
        const struct node *rule = node_item(rules, i);
        const struct node *host = import_field(importer, rule, "host");
        const struct node *cidr = import_field(importer, rule, "cidr");
        if (!node_length(host) == !node_length(cidr))
            import_refuse(importer, rule, "a rule has either a \"host\" or a \"cidr\"");
        if (!import_check_conditions(importer, rule, "host cidr methods paths", model.verdict) ||
            !import_methods(importer, &dialect, import_field(importer, rule, "methods"), &model) ||
            !import_paths(importer, &dialect, import_field(importer, rule, "paths"), &model))
            continue;
        import_hosts(importer, &dialect, host, model, out);
        import_hosts(importer, &cidr_dialect, cidr, model, out);
    }
}

/* Denies all that something which cannot be carried over might reject. */
static void deny_within(struct importer *importer, const struct node *at, const struct node *rules)
{
    struct clause model = {.verdict = VERDICT_DENY,
                           .reason = "iron-proxy checked these requests further"};
    read_rules(importer, rules, model, &importer->clauses);
    if (!node_length(rules))
        import_host(importer, &dialect, at, SLICE("*"), model, &importer->clauses);
    import_omit(importer, at, "this check is not carried over, so %s",
                node_length(rules) ? "what it covers is denied" : "EVERY REQUEST is denied");
}

static void read_allowlist(struct importer *importer, const struct node *config, bool sni_only,
                           struct buffer *out)
{
    const struct node *rules = import_field(importer, config, "rules");
    struct clause model = {.verdict = VERDICT_ALLOW};
    import_omit_other_keys(importer, config, "domains cidrs rules warn");
    if (import_flag(importer, config, "warn"))
        import_omit(importer, import_field(importer, config, "warn"),
                    "the list is enforced, where it only warned");
    import_hosts(importer, &dialect, import_field(importer, config, "domains"), model, out);
    import_hosts(importer, &cidr_dialect, import_field(importer, config, "cidrs"), model, out);

    SCOPED_BUFFER(found);
    read_rules(importer, rules, model, &found);
    BUFFER_FOREACH(const struct clause, clause, &found) {
        if (sni_only && (clause->methods || clause->paths))
            import_omit(importer, rules, "in sni-only mode, methods and paths match nothing");
        else
            import_add(importer, out, *clause);
    }
}

/* Reads a Go template that holds the value, or Basic with the value as the password. */
static bool read_formatter(struct importer *importer, struct credential *credential,
                           struct slice header, struct slice formatter)
{
    struct slice before, action, after, user;
    if (!formatter.length)
        return credential_set_header(importer, credential, header, SLICE(""), SLICE(""));
    if (!slice_cut(formatter, '{', &before, &action) || !slice_skip(&action, SLICE("{")) ||
        !slice_cut(action, '}', &action, &after) || !slice_skip(&after, SLICE("}")))
        return false;
    action = slice_trim(action);
    if (slice_is(action, ".Value"))
        return credential_set_header(importer, credential, header, before, after);
    return slice_is_nocase(header, "Authorization") && slice_is(before, "Basic ") &&
           !after.length && slice_skip(&action, SLICE("base64 \"")) &&
           slice_cut(action, ':', &user, &action) && slice_is(action, "\" .Value") &&
           credential_set_user(importer, credential, user);
}

/* The client chooses the scheme, and we keep that wherever it puts our placeholder. */
static bool read_replacement(struct importer *importer, struct credential *credential,
                             const struct node *replace)
{
    const struct node *headers = import_field(importer, replace, "match_headers");
    if (import_flag(importer, replace, "match_body") ||
        import_flag(importer, replace, "match_path") ||
        import_flag(importer, replace, "match_query") || node_length(headers) != 1)
        import_omit(importer, replace, "the secret %s is put in one header, and nowhere else",
                    credential->name);
    credential->exclusive = import_flag(importer, replace, "require");
    if (!node_length(headers))
        return true;
    struct slice header = import_text(importer, node_item(headers, 0));
    struct slice scheme = slice_is_nocase(header, "Authorization") ? SLICE("Bearer ") : SLICE("");
    return credential_set_header(importer, credential, header, scheme, SLICE(""));
}

static void read_secret(struct importer *importer, const struct node *secret)
{
    const struct node *rules = import_field(importer, secret, "rules");
    const struct node *inject = import_field(importer, secret, "inject");
    const struct node *replace = node_find(secret, "replace");
    const struct node *source = import_field(importer, secret, "source");
    struct slice variable =
        import_text_of(importer, node_find(secret, "var") ? secret : source, "var");
    struct credential *credential = import_credential(importer, variable, variable);
    if (!node_length(rules)) {
        import_omit(importer, secret, "the secret %s is dropped: it has no rules to name its hosts",
                    credential->name);
        return;
    }

    bool copied =
        inject->kind == NODE_NULL
            ? read_replacement(importer, credential, replace ? replace : secret)
            : read_formatter(importer, credential, import_text_of(importer, inject, "header"),
                             import_text_of(importer, inject, "formatter"));
    if (!copied) {
        import_omit(importer, secret, "the secret %s is dropped: its form cannot be copied safely",
                    credential->name);
        if (credential->exclusive)
            deny_within(importer, secret, rules);
        return;
    }
    SCOPED_BUFFER(scope);
    read_rules(importer, rules, (struct clause){.verdict = VERDICT_ALLOW}, &scope);
    if (import_grant(importer, secret, credential, &scope) && inject->kind == NODE_NULL)
        import_omit_placeholder(importer, secret, credential);
}

/* A request must pass every allowlist. */
static void read_allowlists(struct importer *importer, const struct node *root, bool sni_only)
{
    const struct node *transforms = import_field(importer, root, "transforms");
    size_t count = 0;
    for (size_t i = 0; i < node_length(transforms); i++) {
        const struct node *transform = node_item(transforms, i);
        if (!slice_is(import_text_of(importer, transform, "name"), "allowlist"))
            continue;
        SCOPED_BUFFER(bounds);
        read_allowlist(importer, import_field(importer, transform, "config"), sni_only,
                       count ? &bounds : &importer->clauses);
        if (count++) {
            clauses_narrow(importer, &importer->clauses, &bounds);
            import_omit(importer, transform, "only what is surely in each allowlist is allowed");
        }
    }
    if (!count)
        import_omit(importer, root, "with no allowlist, everything passed; now nothing does");
}

static void read_transform(struct importer *importer, const struct node *transform, bool sni_only)
{
    const struct node *config = import_field(importer, transform, "config");
    struct slice name = import_text_of(importer, transform, "name");
    if (slice_is(name, "secrets") && !sni_only) {
        const struct node *secrets = import_field(importer, config, "secrets");
        for (size_t i = 0; i < node_length(secrets); i++)
            read_secret(importer, node_item(secrets, i));
    } else if (slice_is(name, "secrets") || words_have(harmless_transforms, name)) {
        import_omit(importer, transform, "the transform %s is not carried over",
                    import_quote(name).text);
    } else if (!slice_is(name, "allowlist")) {
        deny_within(importer, transform, import_field(importer, config, "rules"));
    }
}

/* Unless given a list, it denies loopback, which a literal host of ours would open. */
static void read_denied_ranges(struct importer *importer, const struct node *root)
{
    const struct node *list =
        import_field(importer, import_field(importer, root, "proxy"), "upstream_deny_cidrs");
    struct clause model = {.verdict = VERDICT_DENY};
    import_hosts(importer, &cidr_dialect, list, model, &importer->clauses);

    const struct range loopbacks[] = {range_around(address_loopback(true), 104),
                                      range_of(address_loopback(false))};
    for (size_t i = 0; list->kind == NODE_NULL && i < COUNT_OF(loopbacks); i++) {
        struct clause loopback = {.verdict = VERDICT_DENY,
                                  .range = loopbacks[i],
                                  .first_port = 1,
                                  .last_port = UINT16_MAX};
        if (clauses_may_overlap(importer, &importer->clauses, &loopback))
            import_add(importer, &importer->clauses, loopback);
    }
}

void iron_read(struct importer *importer, const struct node *root)
{
    const struct node *transforms = import_field(importer, root, "transforms");
    const struct node *servers =
        import_field(importer, import_field(importer, root, "mcp"), "servers");
    bool sni_only =
        slice_is(import_text_of(importer, import_field(importer, root, "tls"), "mode"), "sni-only");
    import_omit_other_keys(importer, root, "transforms mcp proxy dns tls log metrics management");

    read_allowlists(importer, root, sni_only);
    read_denied_ranges(importer, root);
    for (size_t i = 0; i < node_length(transforms); i++)
        read_transform(importer, node_item(transforms, i), sni_only);
    for (size_t i = 0; i < node_length(servers); i++)
        deny_within(importer, node_item(servers, i),
                    import_field(importer, node_item(servers, i), "rules"));
}
