#include "secrets/proxy_password.h"

#include "common/grant.h"
#include "secrets/value.h"

#include <assert.h>

bool proxy_password_check(const struct secrets *secrets, const struct secret *secret,
                          struct error *error)
{
    bool fits = !secrets->beneath && !secret->variables.length && !secret->service.length &&
                !secret->source.kind && !secret->expires;
    for (size_t i = 0; i < secret->binding_count; i++)
        fits = fits && secret->bindings[i].form.kind == FORM_BASIC;
    return fits || fail(error, "this name is for the password of --upstream-proxy, which is no "
                               "sandbox's; store that with `" PROXY_PASSWORD_COMMAND "` alone");
}

const struct secret *proxy_password_find(const struct secrets *store, const struct host *proxy)
{
    const struct secret *secret = secrets_find(store, SLICE(PROXY_PASSWORD));
    return secret && secret_binding(secret, proxy) ? secret : NULL;
}

void proxy_password_render(const struct secrets *store, const struct host *proxy,
                           struct buffer *out)
{
    assert(out->secret);
    const struct secret *secret = proxy_password_find(store, proxy);
    if (secret)
        form_render(secret_binding(secret, proxy)->form, secret_value(secret), out);
}
