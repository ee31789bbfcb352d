#include "cli/environment.h"

#include "cli/survey.h"
#include "common/file.h"
#include "common/head.h"
#include "common/text.h"
#include "policy/revision.h"
#include "secrets/store.h"

#define PLACEHOLDER_DIGEST_LENGTH 12

static const char *const proxy_variables[] = {"http_proxy", "https_proxy", "HTTP_PROXY",
                                              "HTTPS_PROXY"};

/* Some of these replace a tool's roots instead of adding to them, so all name the whole bundle. */
const char *const bundle_variables[] = {
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "DENO_CERT",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "NIX_SSL_CERT_FILE",
    NULL,
};

static const struct {
    const char *name, *value;
} fixed_variables[] = {
    /* Some clients match only "[::1]". Python's httpx fails on it, and reads the lower-case name.
     */
    {"no_proxy", "localhost,127.0.0.1,::1"},
    {"NO_PROXY", "localhost,127.0.0.1,::1,[::1]"},
    {"NODE_USE_ENV_PROXY", "1"},
    {"GIT_HTTP_PROXY_AUTHMETHOD", "basic"}, /* or git first waits to be refused */
};

bool environment_reserves(const char *name)
{
    static const char *const vital[] = {"PATH",        "HOME", "SHELL",       "USER",
                                        "PWD",         "IFS",  JAVA_VARIABLE, PLACEHOLDERS_VARIABLE,
                                        PROXY_VARIABLE};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(vital); i++)
        found |= strcmp(name, vital[i]) == 0;
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        found |= strcmp(name, proxy_variables[i]) == 0;
    for (size_t i = 0; bundle_variables[i]; i++)
        found |= strcmp(name, bundle_variables[i]) == 0;
    for (size_t i = 0; i < COUNT_OF(fixed_variables); i++)
        found |= strcmp(name, fixed_variables[i].name) == 0;
    return found;
}

void environment_set(json_t *variables, const char *name, const char *value)
{
    /* A variable may hold any bytes. Whatever is printed as JSON has been checked before. */
    json_object_set_new_nocheck(variables, name, json_string_nocheck(value));
}

static void append(json_t *variables, const char *name, const char *separator, const char *item)
{
    const char *before = json_text(variables, name);
    CLEANUP(string_free)
    char *value = string_format("%s%s%s", before, *before ? separator : "", item);
    environment_set(variables, name, value);
}

void environment_add_proxy(json_t *variables, const struct authority *proxy,
                           const struct sandbox *sandbox)
{
    SECRET_BUFFER(url);
    buffer_add_string(&url, "http://");
    if (sandbox)
        buffer_printf(&url, "%s:%s@", sandbox->name, sandbox->password);
    authority_format(&url, proxy, 0);
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        environment_set(variables, proxy_variables[i], buffer_string(&url));
    for (size_t i = 0; i < COUNT_OF(fixed_variables); i++)
        environment_set(variables, fixed_variables[i].name, fixed_variables[i].value);

    for (enum scheme scheme = SCHEME_HTTP; scheme <= SCHEME_HTTPS; scheme++) {
        CLEANUP(string_free)
        char *options = string_format("-D%s.proxyHost=%s -D%s.proxyPort=%u", scheme_name(scheme),
                                      proxy->host.name, scheme_name(scheme), proxy->port);
        append(variables, JAVA_VARIABLE, " ", options);
    }
}

void environment_add_trust(json_t *variables, const char *bundle, const char *keystore)
{
    for (size_t i = 0; bundle_variables[i]; i++)
        environment_set(variables, bundle_variables[i], bundle);
    if (!keystore)
        return;
    /* Java reads quotes as a shell does, but has no way to escape one. */
    const char *quote = slice_is_made_of(slice_of(keystore), "/._-") ? ""
                        : strchr(keystore, '"')                      ? "'"
                                                                     : "\"";
    CLEANUP(string_free)
    char *option = string_format("-Djavax.net.ssl.trustStore=%s%s%s", quote, keystore, quote);
    append(variables, JAVA_VARIABLE, " ", option);
}

static struct digest placeholder_digest(struct slice placeholder)
{
    struct digest digest = digest_of(placeholder);
    digest.text[PLACEHOLDER_DIGEST_LENGTH] = '\0';
    return digest;
}

static void add_placeholder(json_t *variables, const struct secret *secret, struct slice names,
                            const char *placeholder)
{
    for (struct slice rest = names, item; http_list_next(&rest, &item);) {
        CLEANUP(string_free) char *name = slice_to_string(item);
        const char *taken = json_text(variables, name);
        if (*taken && strcmp(taken, placeholder) != 0)
            report("%s is taken by another secret; give %.*s its own with --env", name,
                   SLICE_ARGS(secret->name));
        else
            environment_set(variables, name, placeholder);
    }
    if (names.length)
        append(variables, PLACEHOLDERS_VARIABLE, ",",
               placeholder_digest(slice_of(placeholder)).text);
}

/* Of AWS's pair, the first names the key. The second has only to be as long as a secret key. */
static void add_placeholders(json_t *variables, const struct secret *secret)
{
    CLEANUP(string_free) char *placeholder = slice_to_string(secret->placeholder);
    CLEANUP(string_free) char *doubled = string_format("%s%s", placeholder, placeholder);
    struct slice first = secret->variables, second = {0};
    if (secret_signs(secret))
        slice_cut(secret->variables, ',', &first, &second);
    add_placeholder(variables, secret, first, placeholder);
    add_placeholder(variables, secret, second, doubled);
}

void environment_add_placeholders(json_t *variables, const struct secrets *secrets)
{
    for (const struct secrets *layer = secrets; layer; layer = layer->beneath)
        SECRETS_FOREACH(secret, layer)
            if (secrets_find(secrets, secret->name) == secret)
                add_placeholders(variables, secret);
}

bool environment_has_placeholder(const char *digests, struct slice value)
{
    return digests && strstr(digests, placeholder_digest(value).text);
}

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
