/*
 * The settings of srt, Anthropic's sandbox runtime. Besides two lists of domains it has rules on
 * requests, where a read is GET or HEAD and a write is every other method.
 */
#include "policy/import/importer.h"

#define READS "GET HEAD"
#define WRITES "POST PUT PATCH DELETE OPTIONS"

static const struct dialect dialect = {.star = STAR_SUBDOMAINS, .glob = GLOB_NONE, .ports = true};

static const char known_keys[] =
    "allowedDomains deniedDomains deniedDomainReasons deniedResolvedAddresses allowRead allowWrite "
    "askRead askWrite denyRead denyWrite strictAllowlist default tlsTerminate refuseOpaqueTunnels "
    "requireHostMatch";

bool srt_recognise(const struct node *root)
{
    static const char *const signs[] = {"allowedDomains", "deniedDomains", "allowRead",
                                        "allowWrite"};
    const struct node *network = node_find(root, "network");
    for (size_t i = 0; network && i < COUNT_OF(signs); i++)
        if (node_find(network, signs[i]))
            return !node_find(root, "schemaVersion"); /* a kit's first schema has these too */
    return false;
}

/* A glob that grants matches exactly. Anything else covers what is under it too. */
static void add_granted_path(struct importer *importer, const struct node *at, struct slice path,
                             struct buffer *words)
{
    bool subtree = slice_chop(&path, SLICE("/**"));
    subtree |= slice_chop(&path, SLICE("/")) || !slice_has(path, '*');
    CLEANUP(string_free)
    char *pattern = string_format("%.*s%s", SLICE_ARGS(path), subtree ? "/**" : "");
    import_path(importer, at, slice_of(pattern), VERDICT_ALLOW, words);
}

/* One that restricts covers what is under it and "PATH.json", and its "*" crosses slashes. */
static void add_restricted_path(struct importer *importer, const struct node *at, struct slice path,
                                struct buffer *words)
{
    slice_chop(&path, SLICE("/**"));
    slice_chop(&path, SLICE("/"));
    struct slice start = path_plain_start(path);
    bool plain = start.length == path.length;
    const char *ending = plain || slice_ends_with(start, SLICE("/")) ? "/**" : "*/**";
    if (!plain && !slice_is(slice_after(path, start.length), "*"))
        import_omit(importer, at, "this path is widened to all that start as it does");
    if (!plain)
        slice_chop(&start, SLICE("/"));

    CLEANUP(string_free) char *under = string_format("%.*s%s", SLICE_ARGS(start), ending);
    CLEANUP(string_free) char *dotted = string_format("%.*s.*/**", SLICE_ARGS(start));
    import_path(importer, at, slice_of(under), VERDICT_DENY, words);
    if (plain && path.length)
        import_path(importer, at, slice_of(dotted), VERDICT_DENY, words);
}

static struct slice host_of(struct slice target)
{
    return slice_first(target, slice_find(target, '/'));
}

/* Reads "HOST" or "HOST/PATH". */
static void read_target(struct importer *importer, const struct node *at, struct clause model,
                        struct buffer *out)
{
    struct slice text = import_text(importer, at), path = slice_after(text, host_of(text).length);
    if (slice_contains(text, SLICE("://"))) {
        import_host(importer, &dialect, at, text, model, out);
        return;
    }
    SCOPED_BUFFER(words);
    (model.verdict == VERDICT_ALLOW ? add_granted_path : add_restricted_path)(importer, at, path,
                                                                              &words);
    if (!words_have(buffer_string(&words), SLICE("/**")))
        model.paths = import_keep(importer, buffer_slice(&words));
    if (buffer_length(&words))
        import_host(importer, &dialect, at, host_of(text), model, out);
}

static const struct node *targets_of(struct importer *importer, const struct node *rule)
{
    if (rule->kind == NODE_MAPPING && !node_find(rule, "path"))
        import_refuse(importer, rule, "this rule has no \"path\"");
    return rule->kind == NODE_MAPPING ? import_field(importer, rule, "path") : rule;
}

/* False if it is dropped for a condition. */
static bool read_rule(struct importer *importer, const struct node *rule, struct clause model,
                      struct buffer *out)
{
    if (rule->kind == NODE_MAPPING) {
        if (!import_check_conditions(importer, rule, "path reason", model.verdict))
            return false;
        model.reason = import_keep(importer, import_text_of(importer, rule, "reason"));
    }
    const struct node *targets = targets_of(importer, rule);
    for (size_t i = 0; i < node_length(targets); i++)
        read_target(importer, node_item(targets, i), model, out);
    return true;
}

/* We cannot deny "all but GET and HEAD", so the allows that this meets lose the rarer ones. */
static void limit_methods_under(struct importer *importer, const struct node *at,
                                const struct clause *restriction)
{
    for (size_t i = 0; i < CLAUSE_COUNT(&importer->clauses) && import_afford(importer, 1); i++) {
        struct clause *allow = &CLAUSES(&importer->clauses)[i];
        if (allow->verdict != VERDICT_ALLOW || allow->methods ||
            !clause_may_overlap(allow, restriction))
            continue;
        allow->methods = READS " WEBSOCKET " WRITES;
        allow->tunnel = false;
        import_omit(importer, at, "the hosts that are allowed around this lose the rarer methods");
    }
}

/* An ask of ours also opens what it matches, so it is kept to hosts that are allowed. */
static void add_ask(struct importer *importer, const struct node *at, struct clause ask)
{
    size_t count = CLAUSE_COUNT(&importer->clauses);
    for (size_t i = 0; i < count && import_afford(importer, 1); i++) {
        const struct clause *allow = &CLAUSES(&importer->clauses)[i];
        if (allow->verdict != VERDICT_ALLOW || !clause_may_overlap(allow, &ask))
            continue;
        struct clause within = ask;
        clause_narrow_ports(&within, allow);
        if (!clause_surely_covers(allow, &within)) {
            within.host = allow->host;
            within.range = allow->range;
        }
        import_add(importer, &importer->clauses, within);
    }
    if (CLAUSE_COUNT(&importer->clauses) == count && ask.host && !strstr(ask.host, "**"))
        import_omit(importer, at, "this is refused without asking, as its host is not allowed");
}

static void read_restrictions(struct importer *importer, const struct node *list,
                              struct clause model)
{
    for (size_t i = 0; i < node_length(list) && !importer->refused; i++) {
        const struct node *rule = node_item(list, i);
        size_t omitted = buffer_length(&importer->result->omissions);
        SCOPED_BUFFER(found);
        read_rule(importer, rule, model, &found);
        bool exact = buffer_length(&importer->result->omissions) == omitted;

        for (size_t f = 0; f < CLAUSE_COUNT(&found); f++) {
            struct clause clause = CLAUSES(&found)[f];
            if (clause.methods)
                limit_methods_under(importer, rule, &clause);
            if (clause.verdict == VERDICT_ASK && (!exact || clause.methods || clause.paths))
                add_ask(importer, rule, clause);
            else
                import_add(importer, &importer->clauses, clause);
        }
    }
}

/* Where allowRead or allowWrite names a host, allowedDomains adds nothing to what they say. */
static void yield_to_grant(struct importer *importer, const struct node *target, bool kept,
                           bool reads, struct buffer *domains)
{
    struct slice text = import_text(importer, target);
    bool whole_host = kept && host_of(text).length == text.length;
    SCOPED_BUFFER(named);
    import_host(importer, &dialect, target, host_of(text),
                (struct clause){.verdict = VERDICT_ALLOW}, &named);

    for (size_t n = 0; n < CLAUSE_COUNT(&named); n++) {
        for (size_t d = 0; d < CLAUSE_COUNT(domains) && import_afford(importer, 1); d++) {
            struct clause *domain = &CLAUSES(domains)[d], grant = CLAUSES(&named)[n];
            if (domain->superseded || !clause_may_overlap(domain, &grant))
                continue;
            if (clause_surely_covers(&grant, domain)) {
                domain->superseded = true;
            } else if (!whole_host) {
                domain->superseded = true;
                import_omit(importer, target,
                            "this limits a wider allowed domain, which is dropped");
            } else if (reads) {
                grant.verdict = VERDICT_DENY;
                grant.methods = WRITES;
                import_add(importer, &importer->clauses, grant);
                domain->methods = READS " WEBSOCKET " WRITES;
                domain->tunnel = false;
                import_omit(importer, target,
                            "writes here are denied, and the wider allowed domain loses the rarer "
                            "methods");
            }
        }
    }
}

static void read_grants(struct importer *importer, const struct node *network, bool reads,
                        struct buffer *domains)
{
    const struct node *list = import_field(importer, network, reads ? "allowRead" : "allowWrite");
    struct clause model = {.verdict = VERDICT_ALLOW, .methods = reads ? READS : NULL};
    for (size_t i = 0; i < node_length(list); i++) {
        const struct node *rule = node_item(list, i), *targets = targets_of(importer, rule);
        bool kept = read_rule(importer, rule, model, &importer->clauses);
        for (size_t t = 0; t < node_length(targets); t++)
            yield_to_grant(importer, node_item(targets, t), kept, reads, domains);
    }
}

static void read_denied_domains(struct importer *importer, const struct node *network)
{
    const struct node *list = import_field(importer, network, "deniedDomains");
    const struct node *reasons = import_field(importer, network, "deniedDomainReasons");
    for (size_t i = 0; i < node_length(list) && import_afford(importer, reasons->count); i++) {
        struct slice text = import_text(importer, node_item(list, i));
        struct clause model = {.verdict = VERDICT_DENY};
        model.reason = import_keep(importer, import_text_of(importer, reasons, text.data));
        import_host(importer, &dialect, node_item(list, i), text, model, &importer->clauses);
    }
    import_hosts(importer, &dialect, import_field(importer, network, "deniedResolvedAddresses"),
                 (struct clause){.verdict = VERDICT_DENY}, &importer->clauses);
}

static void read_variable(struct importer *importer, const struct node *variable,
                          const struct buffer *domains, const struct buffer *unread)
{
    const struct node *hosts = import_field(importer, variable, "injectHosts");
    struct slice name = import_text_of(importer, variable, "name");
    if (!slice_is(import_text_of(importer, variable, "mode"), "mask")) {
        import_omit(importer, variable, "this variable is not masked, so it needs no secret");
        return;
    }
    if (!import_check_conditions(importer, variable, "name mode injectHosts", VERDICT_ALLOW))
        return;

    const struct credential *credential = import_credential(importer, name, name);
    if (!node_length(hosts)) {
        import_omit(importer, variable, "the secret %s is dropped: it names no injectHosts",
                    credential->name);
        return;
    }
    SCOPED_BUFFER(named);
    SCOPED_BUFFER(scope);
    import_hosts(importer, &dialect, hosts, (struct clause){.verdict = VERDICT_ALLOW}, &named);
    clauses_narrow(importer, &named, domains);
    BUFFER_FOREACH(const struct clause, host, &named)
        if (!clauses_may_overlap(importer, unread, host))
            import_add(importer, &scope, *host);
    if (!import_grant(importer, variable, credential, &scope))
        return;
    import_omit_placeholder(importer, variable, credential);
    if (!credential->service)
        import_omit(importer, variable, "the secret %s needs --header, unless it goes as Bearer",
                    credential->name);
}

/* A secret goes only to `domains`, and not to those whose TLS srt leaves alone. */
static void read_credentials(struct importer *importer, const struct node *root,
                             const struct node *tls, const struct buffer *domains)
{
    SCOPED_BUFFER(unread);
    import_hosts(importer, &dialect, import_field(importer, tls, "excludeDomains"),
                 (struct clause){.verdict = VERDICT_DENY}, &unread);

    const struct node *credentials = import_field(importer, root, "credentials");
    const struct node *variables = import_field(importer, credentials, "envVars");
    import_omit_other_keys(importer, credentials, "envVars");
    for (size_t i = 0; i < node_length(variables); i++)
        read_variable(importer, node_item(variables, i), domains, &unread);
}

static void read_termination(struct importer *importer, const struct node *network,
                             const struct node *tls)
{
    import_omit_other_keys(importer, tls, "");
    const struct clause *clauses = CLAUSES(&importer->clauses);
    for (size_t i = 0; tls->kind == NODE_NULL && i < CLAUSE_COUNT(&importer->clauses); i++)
        if (clauses[i].methods || clauses[i].paths)
            import_omit(importer, network,
                        "rules on requests are read as if tlsTerminate were set; without it, srt "
                        "refuses their hosts");
}

void srt_read(struct importer *importer, const struct node *root)
{
    static const struct {
        const char *key;
        struct clause model;
    } restrictions[] = {
        {"askRead", {.verdict = VERDICT_ASK}},
        {"askWrite", {.verdict = VERDICT_ASK, .methods = WRITES}},
        {"denyRead", {.verdict = VERDICT_DENY}},
        {"denyWrite", {.verdict = VERDICT_DENY, .methods = WRITES}},
    };
    const struct node *network = import_field(importer, root, "network");
    if (network->kind == NODE_NULL)
        import_refuse(importer, root, "srt's settings have a \"network\"");
    import_omit_other_keys(importer, root, "network credentials $schema");
    import_omit_other_keys(importer, network, known_keys);

    SCOPED_BUFFER(domains);
    bool tunnels = !import_flag(importer, network, "refuseOpaqueTunnels");
    import_hosts(importer, &dialect, import_field(importer, network, "allowedDomains"),
                 (struct clause){.verdict = VERDICT_ALLOW, .tunnel = tunnels}, &domains);
    read_grants(importer, network, true, &domains);
    read_grants(importer, network, false, &domains);
    BUFFER_FOREACH(const struct clause, domain, &domains)
        if (!domain->superseded)
            import_add(importer, &importer->clauses, *domain);

    read_denied_domains(importer, network);
    for (size_t i = 0; i < COUNT_OF(restrictions); i++)
        read_restrictions(importer, import_field(importer, network, restrictions[i].key),
                          restrictions[i].model);
    const struct node *tls = import_field(importer, network, "tlsTerminate");
    read_termination(importer, network, tls);
    read_credentials(importer, root, tls, &domains);
}
