/* A Docker Sandboxes kit: its three schemas, and the short .sandbox-kit.yaml. */
#include "policy/import/importer.h"

#include "policy/policy.h"

#define CAPABILITY_PREFIX "com.docker.sandbox/"
#define SERVICE_NAME_MAX 16

/* Each phase is a profile, since what a kit may reach while it installs is closed afterwards. */
static const struct {
    const char *name, *profile;
} phases[] = {{"runtime", DEFAULT_PROFILE_NAME}, {"install", "install"}};

/* Where Docker Sandboxes sends the keys that a kit need only name. */
static const struct {
    const char *name, *variable, *hosts;
} built_in_services[] = {
    {"anthropic", "ANTHROPIC_API_KEY", "api.anthropic.com"},
    {"github", "GH_TOKEN", "api.github.com github.com raw.githubusercontent.com"},
    {"google", "GEMINI_API_KEY", "generativelanguage.googleapis.com"},
    {"groq", "GROQ_API_KEY", "api.groq.com"},
    {"mistral", "MISTRAL_API_KEY", "api.mistral.ai"},
    {"openai", "OPENAI_API_KEY", "api.openai.com"},
    {"openrouter", "OPENROUTER_API_KEY", "openrouter.ai"},
    {"xai", "XAI_API_KEY", "api.x.ai"},
};

bool kit_recognise(const struct node *root)
{
    const struct node *network = node_find(root, "network"), *secrets = node_find(root, "secrets");
    return node_find(root, "schemaVersion") ||
           (network && (node_find(network, "allow") || node_find(network, "deny") ||
                        node_find(network, "policy"))) ||
           (secrets && secrets->kind == NODE_LIST && !node_find(root, "transforms"));
}

/* An entry is a host, or hosts with methods and paths. */
static void read_entry(struct importer *importer, const struct node *entry, struct clause model)
{
    if (entry->kind != NODE_MAPPING) {
        import_host(importer, &sbx_dialect, entry, import_text(importer, entry), model,
                    &importer->clauses);
        return;
    }
    const struct node *hosts = import_field(importer, entry, "hosts");
    const struct node *methods = import_field(importer, entry, "methods");
    const struct node *paths = import_field(importer, entry, "paths");
    model.tunnel = !node_length(methods) && !node_length(paths);
    if (!node_length(hosts))
        import_refuse(importer, entry, "this entry has no \"hosts\"");
    else if (model.verdict == VERDICT_ALLOW && ((methods->kind == NODE_LIST && !methods->count) ||
                                                (paths->kind == NODE_LIST && !paths->count)))
        import_omit(importer, entry, "this entry is dropped: it has an empty list");
    else if (import_check_conditions(importer, entry, "hosts methods paths", model.verdict) &&
             import_methods(importer, &sbx_dialect, methods, &model) &&
             import_paths(importer, &sbx_dialect, paths, &model))
        import_hosts(importer, &sbx_dialect, hosts, model, &importer->clauses);
}

/* The keys of every schema are read in each, so that no deny is missed for being misplaced. */
static void read_lists(struct importer *importer, const struct node *network, const char *profile)
{
    static const struct {
        const char *key;
        enum verdict verdict;
    } lists[] = {{"allow", VERDICT_ALLOW},
                 {"allowedDomains", VERDICT_ALLOW},
                 {"deny", VERDICT_DENY},
                 {"deniedDomains", VERDICT_DENY}};
    for (size_t l = 0; l < COUNT_OF(lists); l++) {
        const struct node *list = import_field(importer, network, lists[l].key);
        struct clause model = {.verdict = lists[l].verdict, .profile = profile, .tunnel = true};
        for (size_t i = 0; i < node_length(list); i++)
            read_entry(importer, node_item(list, i), model);
    }
    import_omit_other_keys(
        importer, network,
        "allow allowedDomains deny deniedDomains policy serviceDomains serviceAuth");
}

static void read_preset(struct importer *importer, const struct node *preset)
{
    struct slice name = import_text(importer, preset);
    struct clause model = {.verdict = VERDICT_ALLOW, .profile = DEFAULT_PROFILE_NAME};
    if (slice_is(name, "allow-all") || slice_is(name, "open"))
        import_host(importer, &sbx_dialect, preset, SLICE("**"), model, &importer->clauses);
    else if (slice_is(name, "balanced"))
        import_omit(importer, preset,
                    "Docker's \"balanced\" is not carried over; `eclusa policy include balanced` "
                    "adds eclusa's own, whose hosts differ");
    else if (name.length && !slice_is(name, "deny-all") && !slice_is(name, "locked-down"))
        import_omit(importer, preset, "this preset is not carried over");
}

/* `format` has a "%s" for the value. */
static bool read_header(struct importer *importer, struct credential *credential,
                        struct slice header, struct slice format)
{
    struct slice before = SLICE(""), after = SLICE("");
    if (format.length &&
        !(slice_cut(format, '%', &before, &after) && slice_skip(&after, SLICE("s"))))
        return false;
    return credential_set_header(importer, credential, header, before, after);
}

static bool read_form(struct importer *importer, struct credential *form, const struct node *inject)
{
    struct slice scheme = import_text_of(importer, inject, "scheme");
    struct slice header = import_text_of(importer, inject, "header");
    if (slice_is_nocase(scheme, "basic"))
        return credential_set_user(importer, form, import_text_of(importer, inject, "username"));
    if (slice_is_nocase(scheme, "bearer"))
        return read_header(importer, form, header.length ? header : SLICE("Authorization"),
                           SLICE("Bearer %s"));
    return !scheme.length &&
           read_header(importer, form, header, import_text_of(importer, inject, "format"));
}

static void omit_form(struct importer *importer, const struct node *at)
{
    import_omit(importer, at, "this credential is dropped: its form cannot be copied safely");
}

/* The hosts that take one of a service's credentials in one form. */
struct injection {
    struct credential *credential;
    struct buffer scope;
};

static struct injection *injection_for(struct importer *importer, struct buffer *injections,
                                       const struct node *config, struct credential form)
{
    size_t count = BUFFER_COUNT(injections, struct injection);
    for (size_t i = 0; i < count && import_afford(importer, 1); i++) {
        struct injection *injection = BUFFER_ITEMS(injections, struct injection) + i;
        if (words_equal(injection->credential->header, form.header) &&
            words_equal(injection->credential->user, form.user))
            return injection;
    }
    /* A secret has one form, so a second form makes a second secret. The first has the variable. */
    const struct node *key = import_field(importer, config, "apiKey");
    struct injection added = {
        .credential = import_credential(importer, import_text_of(importer, config, "service"),
                                        count ? SLICE("") : import_text_of(importer, key, "name"))};
    added.credential->header = form.header;
    added.credential->user = form.user;
    added.credential->optional = form.optional;
    BUFFER_PUSH(injections, added);
    return BUFFER_ITEMS(injections, struct injection) + count;
}

static bool is_in_phase(struct importer *importer, const struct node *config, size_t phase)
{
    const struct node *list = import_field(importer, config, "phase");
    for (size_t i = 0; i < node_length(list); i++)
        if (slice_is(import_text(importer, node_item(list, i)), phases[phase].name))
            return true;
    return !node_length(list) && phase == 0;
}

/* As schemas 2 and 3 have it. */
static void read_credential(struct importer *importer, const struct node *config, bool optional)
{
    const struct node *key = import_field(importer, config, "apiKey");
    const struct node *list = import_field(importer, key, "inject");
    import_omit_other_keys(importer, config, "service description required phase apiKey");
    if (key->kind != NODE_NULL && !node_length(list))
        import_omit(importer, key, "this credential is dropped: it is injected nowhere");

    SCOPED_BUFFER(injections);
    for (size_t i = 0; i < node_length(list); i++) {
        const struct node *inject = node_item(list, i);
        struct credential form = {.optional = optional};
        if (!import_check_conditions(importer, inject, "domain header format scheme username",
                                     VERDICT_ALLOW))
            continue;
        if (!read_form(importer, &form, inject)) {
            omit_form(importer, inject);
            continue;
        }
        struct injection *injection = injection_for(importer, &injections, config, form);
        for (size_t p = 0; p < COUNT_OF(phases); p++)
            if (is_in_phase(importer, config, p))
                import_hosts(
                    importer, &sbx_dialect, import_field(importer, inject, "domain"),
                    (struct clause){.verdict = VERDICT_ALLOW, .profile = phases[p].profile},
                    &injection->scope);
    }
    BUFFER_FOREACH(struct injection, injection, &injections) {
        import_grant(importer, config, injection->credential, &injection->scope);
        buffer_free(&injection->scope);
    }
}

static const struct node *sources_of(struct importer *importer, const struct node *root)
{
    const struct node *credentials = import_field(importer, root, "credentials");
    /* In later schemas it is a list, and the root has no "sources" either. */
    const struct node *owner = credentials->kind == NODE_LIST ? root : credentials;
    return import_mapping(importer, import_field(importer, owner, "sources"));
}

/* As schema 1 has it, where a service's domains, form and variable stand in three places. */
static void read_service(struct importer *importer, const struct node *root,
                         const struct node *name)
{
    const struct node *network = import_field(importer, root, "network");
    const struct node *domains = import_field(importer, network, "serviceDomains");
    const struct node *auth =
        import_field(importer, import_field(importer, network, "serviceAuth"), name->text.data);
    const struct node *sources = sources_of(importer, root);
    const struct node *source = import_field(importer, sources, name->text.data);
    const struct node *variables = import_field(importer, source, "env");

    struct credential *credential = import_credential(
        importer, name->text, node_length(variables) ? node_item(variables, 0)->text : SLICE(""));
    credential->optional = !import_flag(importer, source, "required");
    if (auth->kind != NODE_NULL &&
        !read_header(importer, credential, import_text_of(importer, auth, "headerName"),
                     import_text_of(importer, auth, "valueFormat"))) {
        omit_form(importer, auth);
        return;
    }
    SCOPED_BUFFER(scope);
    for (size_t i = 0; i < domains->count && import_afford(importer, 1); i++)
        if (slice_equal(node_value(domains, i)->text, name->text))
            import_hosts(importer, &sbx_dialect, node_key(domains, i),
                         (struct clause){.verdict = VERDICT_ALLOW, .profile = DEFAULT_PROFILE_NAME},
                         &scope);
    import_grant(importer, name, credential, &scope);
}

static void read_services(struct importer *importer, const struct node *root)
{
    const struct node *network = import_field(importer, root, "network");
    const struct node *domains =
        import_mapping(importer, import_field(importer, network, "serviceDomains"));
    for (size_t i = 0; i < domains->count && !importer->refused; i++)
        if (import_claim(importer, "service", import_text(importer, node_value(domains, i)).data))
            read_service(importer, root, node_value(domains, i));

    const struct node *sources = sources_of(importer, root);
    for (size_t i = 0; i < sources->count; i++)
        if (import_claim(importer, "service", node_key(sources, i)->text.data))
            import_omit(importer, node_key(sources, i),
                        "this credential is dropped: it is injected nowhere");
}

/* As the short kit has it. */
static void read_named_secret(struct importer *importer, const struct node *name)
{
    for (size_t i = 0; i < COUNT_OF(built_in_services); i++) {
        if (!slice_is(name->text, built_in_services[i].name))
            continue;
        SCOPED_BUFFER(scope);
        struct slice rest = slice_of(built_in_services[i].hosts), host;
        while (slice_next(&rest, ' ', &host))
            import_host(importer, &sbx_dialect, name, host,
                        (struct clause){.verdict = VERDICT_ALLOW, .profile = DEFAULT_PROFILE_NAME},
                        &scope);
        struct slice variable = slice_of(built_in_services[i].variable);
        import_grant(importer, name, import_credential(importer, name->text, variable), &scope);
        return;
    }
    /* Anything but a short word may be a pasted value. */
    bool is_word = name->text.length && name->text.length <= SERVICE_NAME_MAX &&
                   strspn(name->text.data, "abcdefghijklmnopqrstuvwxyz-") == name->text.length;
    import_omit(importer, name, "%s is dropped: the kit does not say where that secret goes",
                import_quote(is_word ? name->text : SLICE("")).text);
}

/* A secret is granted within what is allowed, so the network is read in a pass before them. */
enum pass {
    PASS_NETWORK,
    PASS_CREDENTIALS,
};

static void read_capabilities(struct importer *importer, const struct node *owner, enum pass pass)
{
    const struct node *list = import_field(importer, owner, "capabilities");
    for (size_t i = 0; i < node_length(list); i++) {
        const struct node *item = node_item(list, i);
        const struct node *config = import_field(importer, item, "config");
        struct slice type = import_text_of(importer, item, "type");
        read_capabilities(importer, import_field(importer, item, "group"), pass);
        if (!slice_skip(&type, SLICE(CAPABILITY_PREFIX)))
            continue;

        if (slice_is(type, "credential@1")) {
            if (pass == PASS_CREDENTIALS)
                read_credential(importer, config,
                                import_flag(importer, item, "optional") ||
                                    import_flag(importer, owner, "optional"));
        } else if (words_have("network-policy@1 network-policy@2", type)) {
            for (size_t p = 0; pass == PASS_NETWORK && p < COUNT_OF(phases); p++)
                read_lists(importer, import_field(importer, config, phases[p].name),
                           phases[p].profile);
            import_omit_other_keys(importer, config, "runtime install");
        } else if (slice_starts_with(type, SLICE("network-policy"))) {
            import_refuse(importer, item, "this eclusa reads only network-policy@1 and @2");
        } else {
            import_omit(importer, item, "the capability %s is not carried over",
                        import_quote(slice_first(type, slice_find(type, '@'))).text);
        }
    }
}

/* With one phase there is no need for profiles. */
static void merge_lone_phase(struct importer *importer)
{
    BUFFER_FOREACH(const struct clause, clause, &importer->clauses)
        if (!words_equal(clause->profile, DEFAULT_PROFILE_NAME))
            return;
    BUFFER_FOREACH(struct clause, clause, &importer->clauses)
        clause->profile = NULL;
}

void kit_read(struct importer *importer, const struct node *root)
{
    const struct node *version = import_field(importer, root, "schemaVersion");
    if (version->kind != NODE_NULL && !words_have("1 2 3", version->text))
        import_refuse(importer, version, "this eclusa reads only a kit's schemas 1, 2 and 3");
    static const char *const other_kits[] = {"extends", "mixins", "kits"};
    for (size_t i = 0; i < COUNT_OF(other_kits); i++)
        if (node_length(import_field(importer, root, other_kits[i])))
            import_omit(importer, import_field(importer, root, other_kits[i]),
                        "other kits are not read; import them too, as their denies apply");

    const struct node *network = import_field(importer, root, "network");
    const struct node *permissions = import_field(importer, root, "permissions");
    read_preset(importer, import_field(importer, network, "policy"));
    read_lists(importer, network, DEFAULT_PROFILE_NAME);
    read_lists(importer, import_field(importer, permissions, "network"), DEFAULT_PROFILE_NAME);
    read_capabilities(importer, root, PASS_NETWORK);

    const struct node *credentials = import_field(importer, root, "credentials");
    const struct node *secrets = import_field(importer, root, "secrets");
    read_services(importer, root);
    for (size_t i = 0; credentials->kind == NODE_LIST && i < credentials->count; i++)
        read_credential(importer, node_item(credentials, i),
                        !import_flag(importer, node_item(credentials, i), "required"));
    for (size_t i = 0; i < node_length(secrets); i++)
        read_named_secret(importer, node_item(secrets, i));
    read_capabilities(importer, root, PASS_CREDENTIALS);
    merge_lone_phase(importer);
}
