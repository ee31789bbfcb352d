/* The keeper's side of --upstream-proxy: its password, and the rules that cannot hold behind it. */
#include "common/json.h"
#include "policy/image.h"
#include "proxy/keeper/state.h"
#include "secrets/proxy_password.h"

static const struct parent *parent_of_instance(void)
{
    return &keeper.settings->worker.parent;
}

bool upstream_proxy_check(struct error *error)
{
    const struct parent *parent = parent_of_instance();
    const char *option = parent->exception_count ? "except"
                         : parent->resolves      ? "resolves"
                         : parent->forwards      ? "forwards"
                                                 : NULL;
    return parent_is_set(parent) || !option ||
           fail(error, "--upstream-proxy-%s needs --upstream-proxy", option);
}

void upstream_proxy_brief(struct channel *worker)
{
    const struct parent *parent = parent_of_instance();
    if (!parent_is_set(parent))
        return;
    SECRET_BUFFER(credentials);
    proxy_password_render(&keeper.store, &parent->at.host, &credentials);
    crew_tell(worker, TELL_PARENT_LOGIN, buffer_slice(&credentials));
}

/* Whether this entry of a rule needs the address of a name that the parent would be given. */
static bool needs_address(const struct policy *policy, const struct rule *rule,
                          const struct rule_host *host)
{
    if (!host->pattern.count) /* a denied range also drops the answers of any name */
        return rule->kind == VERDICT_DENY;
    return rule_tests_address(rule) &&
           !parent_excepts_names(parent_of_instance(), policy_text(policy, host->pattern));
}

bool upstream_proxy_suits(const struct policy *policy, struct error *error)
{
    const struct parent *parent = parent_of_instance();
    if (!parent->resolves && !parent->forwards)
        return true;
    const struct rule *rules = POLICY_TABLE(policy, TABLE_RULES, struct rule);
    for (const struct rule *rule = rules; rule < rules + policy_rule_count(policy); rule++) {
        ROWS_FOREACH(struct rule_host, host, policy, TABLE_HOSTS, rule->hosts) {
            if (needs_address(policy, rule, host))
                return fail(error,
                            "%.*s:%u: this rule depends on where a name leads, which with "
                            "--upstream-proxy-%s only the upstream proxy knows; %s",
                            SLICE_ARGS(policy_text(policy, rule->file)), rule->line,
                            parent->resolves ? "resolves" : "forwards",
                            host->pattern.count
                                ? "drop the condition, or give its hosts to --upstream-proxy-except"
                                : "have that proxy deny the range instead");
        }
    }
    return true;
}

json_t *upstream_proxy_describe(json_t *warnings)
{
    const struct parent *parent = parent_of_instance();
    if (!parent_is_set(parent))
        return NULL;
    const struct secret *password = proxy_password_find(&keeper.store, &parent->at.host);
    if (!password && secrets_find(&keeper.store, SLICE(PROXY_PASSWORD)))
        status_remark(warnings, "the secret %s is bound to another host, so it is not sent",
                      PROXY_PASSWORD);

    json_t *exceptions = json_array();
    for (size_t i = 0; i < parent->exception_count; i++) {
        const struct exception *each = &parent->exceptions[i];
        json_array_append_new(exceptions,
                              json_printable(each->pattern.length ? each->pattern.name
                                                                  : range_text(each->range).text));
    }
    SCOPED_BUFFER(url);
    parent_format_url(&url, parent);
    return json_pack("{ss sb sb so so*}", "url", buffer_string(&url), "resolves", parent->resolves,
                     "forwards", parent->forwards || parent->resolves, "except", exceptions,
                     "password_version", password ? json_integer(password->version) : NULL);
}
