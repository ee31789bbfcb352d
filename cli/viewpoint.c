#include "cli/viewpoint.h"

#include "cli/environment.h"
#include "cli/survey.h"
#include "common/file.h"
#include "common/text.h"
#include "secrets/store.h"

static const char *first_tcp_listener(const json_t *instance)
{
    size_t i;
    const json_t *listener;
    json_array_foreach(json_object_get(instance, "listeners"), i, listener) {
        const char *label = json_string_value(listener);
        if (label && !slice_starts_with(slice_of(label), SLICE(UNIX_PREFIX)))
            return label;
    }
    return NULL;
}

/* Of the server that started last. */
static const char *choose_listener(const json_t *instances, bool quietly)
{
    const char *chosen = NULL, *latest = "";
    size_t i, servers = 0, choices = 0;
    const json_t *instance;
    json_array_foreach(instances, i, instance) {
        const char *label = first_tcp_listener(instance);
        servers += !json_object_get(instance, "run");
        choices += label != NULL;
        if (label && strcmp(json_text(instance, "started"), latest) >= 0) {
            chosen = label;
            latest = json_text(instance, "started");
        }
    }
    if (choices > 1 && !quietly)
        report("%zu instances are running; using the newest, on %s", choices, chosen);
    if (!chosen && !quietly)
        report("%s; assuming port 3128",
               servers
                   ? "no instance listens on TCP, so the sandbox needs a relay to the Unix socket"
                   : "no instance is running yet");
    return chosen ? chosen : DEFAULT_LISTENER;
}

static bool find_listener(struct invocation *invocation, const struct sandbox *sandbox,
                          bool quietly, struct authority *proxy)
{
    struct error *error = &invocation->error;
    struct slice own = slice_of(sandbox->listener ? sandbox->listener : "");
    if (slice_starts_with(own, SLICE(UNIX_PREFIX))) {
        if (!quietly)
            report("the sandbox needs a relay to %s; assuming that it is on port 3128", own.data);
        own = SLICE(DEFAULT_LISTENER);
    }
    if (own.length)
        return authority_parse(own, proxy, error);
    CLEANUP(json_decref_at)
    json_t *instances = survey_instances(&invocation->home, error);
    if (!quietly)
        survey_leave_out_silent(instances);
    return instances &&
           authority_parse(slice_of(choose_listener(instances, quietly)), proxy, error);
}

static bool read_proxy_host(const char *text, struct authority *given, struct error *error)
{
    *given = (struct authority){0};
    return !text || authority_parse(slice_of(text), given, error) ||
           host_parse(slice_of(text), &given->host, &(struct error){{0}}) ||
           fail_within(error, "--proxy-host");
}

static bool add_proxy(json_t *variables, struct invocation *invocation,
                      const struct sandbox *sandbox, const char *proxy_host)
{
    struct authority given, proxy;
    if (!read_proxy_host(proxy_host, &given, &invocation->error) ||
        !find_listener(invocation, sandbox, given.port || invocation->quiet, &proxy))
        return false;
    if (given.host.literal && !given.port && !address_is_loopback(given.host.address) &&
        address_is_loopback(proxy.host.address))
        report("warning: %s reaches the proxy only if `eclusa serve --listen` names it",
               proxy_host);
    if (given.port)
        proxy.port = given.port;
    if (proxy_host)
        proxy.host = given.host;
    else if (address_is_unspecified(proxy.host.address))
        host_from_address(address_loopback(address_is_ipv4(proxy.host.address)), &proxy.host);
    /* A declared sandbox may reach any replica, and a password is good in one home only. */
    environment_add_proxy(variables, &proxy, sandbox->declared_in ? NULL : sandbox);
    return true;
}

static bool check_path(const char *path, struct error *error)
{
    SCOPED_BUFFER(printable);
    if (!path)
        return true;
    text_add_printable(&printable, slice_of(path));
    return slice_is(buffer_slice(&printable), path) ||
           fail(error, "the path %s is not plain text; choose another with --ca-path", path);
}

bool viewpoint_check(const struct viewpoint *viewpoint, struct error *error)
{
    return read_proxy_host(viewpoint->proxy_host, &(struct authority){0}, error) &&
           check_path(viewpoint->ca_path, error) && check_path(viewpoint->java_ca_path, error);
}

/* The clerk does this for each sandbox that it makes, and once is enough. */
static bool publish_bundle(const struct home *home, const char *path, struct error *error)
{
    static bool published;
    CLEANUP(ca_close) struct ca ca = {0};
    published = (published && file_exists(path)) || home_publish_ca(home, &ca, error);
    return published;
}

json_t *environment_of(struct invocation *invocation, struct sandbox *sandbox,
                       const struct viewpoint *viewpoint)
{
    const struct home *home = &invocation->home;
    struct error *error = &invocation->error;
    CLEANUP(string_free) char *bundle = home_file(home, CA_BUNDLE_FILE);
    CLEANUP(string_free) char *keystore = home_file(home, CA_JAVA_FILE);
    struct viewpoint view = *viewpoint;
    if (!view.ca_path) {
        view.ca_path = bundle;
        view.java_ca_path = view.java_ca_path ? view.java_ca_path : keystore;
    }

    CLEANUP(json_decref_at) json_t *variables = allocated(json_object());
    CLEANUP(secrets_clear) struct secrets shared = {0};
    /* The instances are asked late: one that was started just before us is then more likely up. */
    if (!viewpoint_check(&view, error) || !publish_bundle(home, bundle, error) ||
        !add_proxy(variables, invocation, sandbox, view.proxy_host) ||
        !store_read(home->directory, &home->keyring, &shared, error))
        return NULL;
    environment_add_trust(variables, view.ca_path, view.java_ca_path);
    sandbox->secrets.beneath = &shared;
    environment_add_placeholders(variables, &sandbox->secrets);
    sandbox->secrets.beneath = NULL;
    return TAKE(variables);
}
