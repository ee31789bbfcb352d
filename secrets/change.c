#include "secrets/change.h"

#include "common/clock.h"
#include "common/grant.h"
#include "common/guess.h"
#include "common/pattern.h"
#include "secrets/proxy_password.h"
#include "secrets/value.h"

#define OWN_TOKEN_PREFIX "eclusa_"
#define OWN_TOKEN_LENGTH 39

/* A secret being put together, and what its slices point into. */
struct plan {
    const struct secret *old;
    const struct service *service;
    struct secret secret;
    struct binding bindings[SECRET_HOSTS_MAX];
    struct host hosts[SECRET_HOSTS_MAX];
    struct buffer variables, placeholder, reshaped;
};

static void plan_free(struct plan *plan)
{
    buffer_free(&plan->variables);
    buffer_free(&plan->placeholder);
    buffer_free(&plan->reshaped);
}

static struct form service_form(const struct service *service, const char *basic_user)
{
    basic_user = basic_user ? basic_user : service->basic_user;
    if (basic_user)
        return (struct form){FORM_BASIC, slice_of(basic_user)};
    if (service->header)
        return (struct form){FORM_HEADER, slice_of(service->header)};
    return (struct form){service->signs ? FORM_AWS : 0, SLICE("")};
}

static struct form inherited_form(const struct plan *plan, struct slice host)
{
    const struct secret *old = plan->old;
    const struct service *service = plan->service;
    for (size_t i = 0; old && i < old->binding_count; i++)
        if (slice_equal(old->bindings[i].host, host))
            return old->bindings[i].form;
    for (size_t i = 0; service && service->hosts[i].pattern; i++)
        if (slice_is(host, service->hosts[i].pattern))
            return service_form(service, service->hosts[i].basic_user);
    if (old)
        return old->bindings[0].form;
    return service ? service_form(service, NULL)
                   : (struct form){FORM_HEADER, SLICE(DEFAULT_HEADER)};
}

static void add_binding(struct plan *plan, struct slice host, struct form form)
{
    plan->bindings[plan->secret.binding_count++] =
        (struct binding){host, form.kind ? form : inherited_form(plan, host)};
}

static bool parse_host(const char *typed, struct host *host, struct error *error)
{
    struct slice text = slice_trim(slice_of(typed)), name, port;
    if (!host_strip_url(&text, error))
        return false;
    authority_split(text, &name, &port);
    if (port.data)
        return fail(error, "a secret is bound to a host on every port; write --host %.*s",
                    SLICE_ARGS(name));
    if (slice_has(name, ','))
        return fail(error, "give --host once for each host");
    return host_pattern_parse(name, host, error);
}

static bool refuse_unknown_service(struct slice name, struct error *error)
{
    struct guess guess = {.word = name};
    for (size_t i = 0; i < service_count; i++)
        guess_consider(&guess, services[i].name);
    return fail(
        error,
        "this is not a known service, so say where its secret may go, with --host HOST; %s%s",
        guess.best ? "or perhaps you meant " : "`eclusa secret set --help` lists the known ones",
        guess.best ? guess.best : "");
}

static bool plan_bindings(struct plan *plan, const struct secret_change *change,
                          struct error *error)
{
    plan->secret.bindings = plan->bindings;
    if (change->host_count > SECRET_HOSTS_MAX)
        return fail(error, "a secret can have at most %d hosts", SECRET_HOSTS_MAX);
    if (change->form.kind && !form_check(change->form, error))
        return false;

    for (size_t i = 0; i < change->host_count; i++) {
        if (!parse_host(change->hosts[i], &plan->hosts[i], error))
            return false;
        add_binding(plan, host_name(&plan->hosts[i]), change->form);
    }
    if (change->host_count)
        return true;

    if (plan->old)
        for (size_t i = 0; i < SMALLER(plan->old->binding_count, SECRET_HOSTS_MAX); i++)
            add_binding(plan, plan->old->bindings[i].host, change->form);
    else if (plan->service)
        for (size_t i = 0; plan->service->hosts[i].pattern; i++)
            add_binding(plan, slice_of(plan->service->hosts[i].pattern), change->form);
    if (!plan->secret.binding_count && plan->service)
        return fail(error, "%s has no host that all its users share; give yours with --host HOST",
                    plan->service->name);
    return plan->secret.binding_count || refuse_unknown_service(change->name, error);
}

/* AWS keys in any other form would be sent whole. */
static bool check_forms(const struct secret *secret, struct error *error)
{
    for (size_t i = 0; i < secret->binding_count; i++) {
        enum form_kind kind = secret->bindings[i].form.kind;
        if (!kind)
            return fail(error,
                        "this service needs your user's name too; give it with --basic USER");
        if ((kind == FORM_AWS) != secret_signs(secret))
            return fail(error,
                        "a secret that signs for AWS can have no other form; remove it first");
    }
    return true;
}

static bool plan_variables(struct plan *plan, const struct secret_change *change,
                           struct error *error)
{
    for (size_t i = 0; i < change->variable_count; i++) {
        struct slice name = slice_of(change->variables[i]);
        if (!name.length || ascii_is_digit(name.data[0]) || !slice_is_made_of(name, "_"))
            return fail(error, "--env takes the name of a variable alone, such as ACME_KEY");
        buffer_printf(&plan->variables, "%s%s", i ? "," : "", change->variables[i]);
    }
    if (!change->variable_count && plan->old)
        buffer_add(&plan->variables, plan->old->variables);
    else if (!change->variable_count && plan->service)
        buffer_add_string(&plan->variables, plan->service->variables);
    plan->secret.variables = buffer_slice(&plan->variables);
    return true;
}

static bool plan_change(struct plan *plan, const struct secrets *secrets,
                        const struct secret_change *change, struct error *error)
{
    *plan = (struct plan){.old = secrets_find(secrets, change->name)};
    if (!identifier_check(change->name, "secret", error))
        return false;

    plan->service = service_named(change->service ? slice_of(change->service)
                                  : plan->old     ? plan->old->service
                                                  : change->name);
    if (change->service && !plan->service)
        return fail(error, "--service takes one of those that `eclusa secret set --help` lists");

    plan->secret.name = change->name;
    plan->secret.service = slice_of(plan->service ? plan->service->name : "");
    plan->secret.version = plan->old ? plan->old->version + 1 : 1;
    plan->secret.updated = clock_wall();
    plan->secret.expires = change->expires;
    plan->secret.cut = change->cuts ? plan->secret.updated : plan->old ? plan->old->cut : 0;
    plan->secret.source = change->source;
    plan->secret.source.since = plan->secret.updated;
    return plan_bindings(plan, change, error) && check_forms(&plan->secret, error) &&
           plan_variables(plan, change, error) &&
           (!slice_is(change->name, PROXY_PASSWORD) ||
            proxy_password_check(secrets, &plan->secret, error));
}

/* It depends on the home and the name, so it outlasts a new value and even `secret rm`. */
static void derive_placeholder(struct plan *plan, const struct keyring *keyring)
{
    bool shaped = plan->service && plan->service->token_prefix;
    const char *prefix = shaped ? plan->service->token_prefix : OWN_TOKEN_PREFIX;
    size_t length = shaped ? plan->service->token_length : OWN_TOKEN_LENGTH;
    CLEANUP(string_free)
    char *purpose = string_format("eclusa placeholder %.*s", SLICE_ARGS(plan->secret.name));
    buffer_add_string(&plan->placeholder, prefix);
    keyring_derive_text(keyring, purpose, length - strlen(prefix), &plan->placeholder);
    for (size_t i = 0; secret_signs(&plan->secret) && i < length; i++)
        plan->placeholder.data[i] = ascii_upper(plan->placeholder.data[i]);
}

static bool plan_placeholder(struct plan *plan, const struct keyring *keyring,
                             const struct secret_change *change, struct error *error)
{
    static const struct keyring no_home = {.is_open = true};
    derive_placeholder(plan, change->common_placeholder ? &no_home : keyring);
    struct slice derived = buffer_slice(&plan->placeholder);
    plan->secret.placeholder = plan->old ? plan->old->placeholder : derived;

    /* Only the end is compared, since `plan_kind` may have changed the prefix. */
    return !change->common_placeholder ||
           slice_ends_with(plan->secret.placeholder, slice_after(derived, derived.length / 2)) ||
           fail(error,
                "%.*s has a placeholder of this home's own, which sandboxes may hold; to "
                "change that, first run `eclusa secret rm`",
                SLICE_ARGS(change->name));
}

/* A service's two kinds of token differ in form, variable and shape. What was chosen stays. */
static void plan_kind(struct plan *plan, const struct secret_change *change, struct slice value)
{
    const struct service *service = plan->service;
    if (!service || !service->other_kind.prefix)
        return;
    const struct token_kind kinds[] = {{service->token_prefix, service->header, service->variables},
                                       service->other_kind};
    bool was_other = slice_starts_with(plan->secret.placeholder, slice_of(kinds[1].prefix));
    if (was_other == slice_starts_with(value, slice_of(kinds[1].prefix)))
        return;

    const struct token_kind *from = &kinds[was_other], *to = &kinds[!was_other];
    for (size_t i = 0; i < plan->secret.binding_count && !change->form.kind; i++)
        if (slice_is(plan->bindings[i].form.text, from->header))
            plan->bindings[i].form.text = slice_of(to->header);
    if (!change->variable_count && slice_is(plan->secret.variables, from->variables))
        plan->secret.variables = slice_of(to->variables);

    struct slice tail = plan->secret.placeholder;
    slice_skip(&tail, slice_of(from->prefix));
    buffer_printf(&plan->reshaped, "%s%.*s", to->prefix, SLICE_ARGS(tail));
    plan->secret.placeholder = buffer_slice(&plan->reshaped);
}

bool secret_change_check(const struct secrets *secrets, const struct secret_change *change,
                         struct error *error)
{
    CLEANUP(plan_free) struct plan plan;
    return plan_change(&plan, secrets, change, error);
}

bool secrets_apply(struct secrets *secrets, const struct keyring *keyring,
                   const struct secret_change *change, struct slice typed, struct error *error)
{
    CLEANUP(plan_free) struct plan plan;
    if (!plan_change(&plan, secrets, change, error) ||
        !plan_placeholder(&plan, keyring, change, error))
        return false;

    if (slice_chop(&typed, SLICE("\n")))
        slice_chop(&typed, SLICE("\r"));
    SECRET_BUFFER(value);
    bool comes_later = change->source.kind && !source_is_local(&change->source);
    if (!comes_later) {
        plan_kind(&plan, change, typed);
        if (!secret_value_read(&plan.secret, typed, &value, error))
            return false;
    }
    if (slice_is_nocase(slice_first(typed, strlen("Bearer ")), "Bearer "))
        report("warning: the value starts with a scheme, which its form may add a second time");
    secrets_put(secrets, &plan.secret, buffer_slice(&value), change->login);
    return true;
}
