#include "cli/environment.h"

#include "common/head.h"
#include "policy/revision.h"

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
    /* Some clients match only "[::1]". httpx fails on it, and reads the lower-case name. */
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
