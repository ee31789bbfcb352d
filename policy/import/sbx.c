/* What `sbx policy ls --json` prints: Docker Sandboxes' rules, for all sandboxes or for one. */
#include "policy/import/importer.h"

#include "policy/policy.h"

#define RULE_NAME_SHOWN_MAX 100

/* Ours is modelled on it. */
const struct dialect sbx_dialect = {
    .star = STAR_ONE_LABEL,
    .glob = GLOB_WITHIN_LABELS,
    .ports = true,
    .ranges = true,
    .any_method = "ANY",
};

static const char known_keys[] =
    "id name policy_id policy_name scope applies_to sandbox_id resource_type type decision "
    "resources origin layer status reason editable provenance actions methods method paths path";

static const struct node *rules_of(const struct node *root)
{
    return root->kind == NODE_LIST ? root : node_find(root, "rules");
}

bool sbx_recognise(const struct node *root)
{
    const struct node *rules = rules_of(root);
    return rules && rules->kind == NODE_LIST &&
           (rules->count ? node_find(node_item(rules, 0), "decision") != NULL : rules != root);
}

static const struct node *either(struct importer *importer, const struct node *rule,
                                 const char *key, const char *other)
{
    return import_field(importer, rule, node_find(rule, key) ? key : other);
}

/* A rule for one sandbox goes to a profile of that name. False if it is for others than those. */
static bool read_scope(struct importer *importer, const struct node *rule, struct clause *model)
{
    struct slice scope = import_text_of(importer, rule, "scope");
    struct slice target = import_text_of(importer, rule, "applies_to");
    bool everywhere = !target.length || words_have("all global", target);
    if (everywhere && (!scope.length || words_have("all global", scope)))
        return true;

    if (slice_skip(&scope, SLICE("sandbox:")))
        target = scope;
    else if (!slice_skip(&target, SLICE("sandbox:")) && (everywhere || !slice_is(scope, "sandbox")))
        return false;

    /* Two names must not become one, and the default profile is every other sandbox's too. */
    const char *profile = import_identifier(importer, target);
    if (!slice_is(target, profile) || slice_is(target, DEFAULT_PROFILE_NAME))
        return false;
    model->profile = profile;
    return true;
}

static bool is_for_udp_alone(struct importer *importer, const struct node *rule)
{
    const struct node *actions = import_field(importer, rule, "actions");
    for (size_t i = 0; i < node_length(actions); i++)
        if (!slice_ends_with(import_text(importer, node_item(actions, i)), SLICE(":udp")))
            return false;
    return node_length(actions) > 0;
}

/* Says why a rule has no bearing on a proxy, or returns NULL. */
static const char *find_irrelevance(struct importer *importer, const struct node *rule, bool allows)
{
    struct slice type = import_text(importer, either(importer, rule, "resource_type", "type"));
    struct slice status = import_text_of(importer, rule, "status");
    if (type.length && !words_have("network http", type))
        return "it is not about the network";
    if (slice_is(status, "inactive") || (allows && status.length && !slice_is(status, "active")))
        return "it is not active";
    if (is_for_udp_alone(importer, rule))
        return "it is about UDP";
    if (allows && slice_is(type, "http") &&
        !node_length(either(importer, rule, "methods", "method")))
        return "it is about HTTP, and its methods are not shown";
    return NULL;
}

static void read_rule(struct importer *importer, const struct node *rule)
{
    struct slice decision = import_text_of(importer, rule, "decision");
    bool allows = slice_is_nocase(decision, "allow");
    if (!allows && !slice_is_nocase(decision, "deny"))
        import_refuse(importer, rule, "expected a rule whose \"decision\" is allow or deny");

    /* It is how "no rule matched" is listed, and allows beat it. */
    if (!allows && slice_is(import_text_of(importer, rule, "id"), "default-deny-all"))
        return;
    const char *irrelevance = find_irrelevance(importer, rule, allows);
    if (irrelevance) {
        import_omit(importer, rule, "this rule is dropped: %s", irrelevance);
        return;
    }

    const struct node *methods = either(importer, rule, "methods", "method");
    const struct node *paths = either(importer, rule, "paths", "path");
    struct clause model = {.verdict = allows ? VERDICT_ALLOW : VERDICT_DENY,
                           .tunnel = !node_length(methods)};
    if (!read_scope(importer, rule, &model)) {
        import_omit(importer, rule, "this rule %s: its scope cannot be a profile",
                    allows ? "is dropped" : "holds for every sandbox");
        if (allows)
            return;
    }
    struct slice name = import_text_of(importer, rule, "name");
    if (name.length <= RULE_NAME_SHOWN_MAX && slice_is_made_of(name, "-_.: "))
        model.name = import_keep(importer, name);
    if (!node_length(import_field(importer, rule, "resources")))
        import_refuse(importer, rule, "this rule has no \"resources\"; list them with --wide");

    /* The listing gains fields from one release to the next, but only HTTP has conditions. */
    bool on_requests = node_length(methods) || node_length(paths) || node_find(rule, "query");
    if ((!on_requests || import_check_conditions(importer, rule, known_keys, model.verdict)) &&
        import_methods(importer, &sbx_dialect, methods, &model) &&
        import_paths(importer, &sbx_dialect, paths, &model))
        import_hosts(importer, &sbx_dialect, import_field(importer, rule, "resources"), model,
                     &importer->clauses);
}

void sbx_read(struct importer *importer, const struct node *root)
{
    const struct node *rules = rules_of(root);
    if (!rules)
        import_refuse(importer, root, "expected \"rules\", as `sbx policy ls --json` prints them");
    for (size_t i = 0; rules && i < node_length(rules); i++)
        read_rule(importer, node_item(rules, i));
}
