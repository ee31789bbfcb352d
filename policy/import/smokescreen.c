/*
 * smokescreen's access list. Each service is a profile. It tries a service's own domains, the
 * global deny list, the global allow list and then the service's action, and the first match wins.
 */
#include "policy/import/importer.h"

#include "policy/policy.h"

static const struct dialect dialect = {
    .star = STAR_SUBDOMAINS,
    .glob = GLOB_NONE,
    .public_only = true,
};

struct role {
    const struct node *node;
    const char *profile;
    struct buffer own; /* of struct clause: what it may reach even if that is globally denied */
    bool open;
};

struct access_list {
    struct buffer roles, allowed, denied;
};

static void access_list_free(struct access_list *list)
{
    BUFFER_FOREACH(struct role, role, &list->roles)
        buffer_free(&role->own);
    buffer_free(&list->roles);
    buffer_free(&list->allowed);
    buffer_free(&list->denied);
}

bool smokescreen_recognise(const struct node *root)
{
    const struct node *version = node_find(root, "version"),
                      *services = node_find(root, "services");
    return (version && slice_is(version->text, "v1") && (services || node_find(root, "default"))) ||
           node_find(root, "global_allow_list") || node_find(root, "global_deny_list");
}

/* Any header that it adds may be a key, so each is a secret, whose value stays behind. */
static void read_added_headers(struct importer *importer, const struct node *mitm,
                               struct clause model)
{
    const struct node *headers =
        import_mapping(importer, import_field(importer, mitm, "add_headers"));
    import_omit_other_keys(importer, mitm, "domain add_headers");
    SCOPED_BUFFER(scope);
    import_hosts(importer, &dialect, import_field(importer, mitm, "domain"), model, &scope);

    for (size_t i = 0; i < headers->count && !importer->refused; i++) {
        const struct node *name = node_key(headers, i);
        struct credential form = {0};
        if (node_value(headers, i)->kind != NODE_TEXT ||
            !credential_set_header(importer, &form, name->text, SLICE(""), SLICE(""))) {
            import_omit(importer, name, "this header is dropped: it cannot carry a secret");
            continue;
        }
        CLEANUP(string_free) char *word = string_format("%s-%s", model.profile, name->text.data);
        struct credential *credential = import_credential(importer, slice_of(word), SLICE(""));
        credential->header = form.header;
        import_grant(importer, name, credential, &scope);
    }
}

static void read_secrets(struct importer *importer, const struct role *role)
{
    const struct node *mitm = import_field(importer, role->node, "mitm_domains");
    struct clause model = {.verdict = VERDICT_ALLOW, .profile = role->profile};
    model.owner = import_keep(importer, import_text_of(importer, role->node, "project"));
    for (size_t i = 0; i < node_length(mitm); i++)
        read_added_headers(importer, node_item(mitm, i), model);
}

static void read_role(struct importer *importer, const struct node *node, const char *profile,
                      struct access_list *list)
{
    struct slice action = import_text_of(importer, node, "action");
    struct role role = {node, profile, .open = words_have("open report", action)};
    if (!role.open && !slice_is(action, "enforce"))
        import_refuse(importer, node, "expected an \"action\" of open, report or enforce");
    import_omit_other_keys(importer, node, "name project action allowed_domains mitm_domains");

    struct clause model = {.verdict = VERDICT_ALLOW, .profile = profile};
    model.owner = import_keep(importer, import_text_of(importer, node, "project"));
    import_hosts(importer, &dialect, import_field(importer, node, "allowed_domains"), model,
                 &role.own);
    BUFFER_FOREACH(const struct clause, own, &role.own)
        import_add(importer, &importer->clauses, *own);
    if (role.open) {
        struct clause open = model;
        open.reason = slice_is(action, "open") ? "Its action was open" : "Its action was report";
        import_host(importer, &sbx_dialect, node, SLICE("**"), open, &importer->clauses);
    }
    BUFFER_PUSH(&importer->profiles, profile);
    BUFFER_PUSH(&list->roles, role);
}

static void read_service(struct importer *importer, const struct node *service,
                         struct access_list *list)
{
    struct slice name = import_text_of(importer, service, "name");
    const char *profile = import_identifier(importer, name);
    if (!import_claim(importer, "profile", profile)) {
        import_omit(importer, service, "this service is dropped: the profile %s is another's",
                    profile);
        return;
    }
    if (!slice_is(name, profile))
        import_omit(importer, service, "this service is renamed to the profile %s", profile);
    read_role(importer, service, profile, list);
}

static void add_for(struct importer *importer, struct clause clause, const char *profile)
{
    clause.profile = profile;
    import_add(importer, &importer->clauses, clause);
}

/* Our deny beats every allow, so a role that overrides it has it only if it needs it. */
static void deny_for_role(struct importer *importer, const struct access_list *list,
                          const struct role *role, const struct clause *deny)
{
    for (size_t i = 0; i < CLAUSE_COUNT(&role->own) && import_afford(importer, 1); i++)
        if (clause_surely_covers(&CLAUSES(&role->own)[i], deny))
            return;
    if (clauses_may_overlap(importer, &role->own, deny)) {
        if (!role->open && !clauses_may_overlap(importer, &list->allowed, deny))
            return;
        import_omit(importer, role->node,
                    "the global deny of %s now beats this service's own allow",
                    deny->host ? deny->host : range_text(deny->range).text);
    }
    add_for(importer, *deny, role->profile);
}

static void add_global_deny(struct importer *importer, const struct access_list *list,
                            const struct clause *deny)
{
    const struct role *roles = BUFFER_ITEMS(&list->roles, struct role);
    size_t count = BUFFER_COUNT(&list->roles, struct role);
    bool overridden = false;
    for (size_t i = 0; i < count && !overridden && import_afford(importer, 1); i++)
        overridden = clauses_may_overlap(importer, &roles[i].own, deny);
    if (!overridden)
        add_for(importer, *deny, NULL);
    for (size_t i = 0; overridden && i < count && !importer->refused; i++)
        deny_for_role(importer, list, &roles[i], deny);
}

void smokescreen_read(struct importer *importer, const struct node *root)
{
    CLEANUP(access_list_free) struct access_list list = {0};
    const struct node *services = import_field(importer, root, "services");
    const struct node *fallback = import_field(importer, root, "default");
    import_omit_other_keys(importer, root,
                           "version services default global_allow_list global_deny_list");
    import_hosts(importer, &dialect, import_field(importer, root, "global_allow_list"),
                 (struct clause){.verdict = VERDICT_ALLOW}, &list.allowed);
    import_hosts(importer, &dialect, import_field(importer, root, "global_deny_list"),
                 (struct clause){.verdict = VERDICT_DENY}, &list.denied);

    import_claim(importer, "profile", DEFAULT_PROFILE_NAME);
    if (fallback->kind != NODE_NULL)
        read_role(importer, fallback, DEFAULT_PROFILE_NAME, &list);
    for (size_t i = 0; i < node_length(services); i++)
        read_service(importer, node_item(services, i), &list);

    /* With no default, a client that is no service is refused even the global list. */
    const struct role *roles = BUFFER_ITEMS(&list.roles, struct role);
    size_t count = BUFFER_COUNT(&list.roles, struct role);
    for (size_t i = 0; i < CLAUSE_COUNT(&list.allowed) && !importer->refused; i++) {
        if (fallback->kind != NODE_NULL)
            add_for(importer, CLAUSES(&list.allowed)[i], NULL);
        for (size_t r = 0; fallback->kind == NODE_NULL && r < count; r++)
            add_for(importer, CLAUSES(&list.allowed)[i], roles[r].profile);
    }
    BUFFER_FOREACH(const struct role, role, &list.roles)
        read_secrets(importer, role);
    if (!count && CLAUSE_COUNT(&list.allowed))
        import_omit(importer, root, "with no service and no default, nothing is allowed");
    BUFFER_FOREACH(const struct clause, deny, &list.denied)
        add_global_deny(importer, &list, deny);
}
