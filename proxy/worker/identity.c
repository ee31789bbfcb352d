#include "proxy/worker/identity.h"

#include "common/head.h"
#include "proxy/worker/worker.h"

#include <openssl/crypto.h>

void peer_describe(struct peer *peer, const struct sockaddr *name, struct tenant *owner)
{
    struct endpoint endpoint;
    if (endpoint_from_socket(name, &endpoint))
        *peer = (struct peer){.address = endpoint.address, .label = endpoint_text(endpoint)};
    else
        *peer = (struct peer){.unix_socket = true, .label = {"unix"}};

    struct tenant *resident = peer->unix_socket ? NULL : tenant_at(peer->address);
    peer->by_source = resident != NULL;
    peer->disputed = owner && resident && owner != resident;
    peer->claimant = peer->disputed ? NULL : tenant_retain(owner ? owner : resident);
}

void peer_forget(struct peer *peer)
{
    tenant_release(TAKE(peer->claimant));
}

static bool may_be_anonymous(const struct peer *peer)
{
    const struct worker_settings *settings = &worker.settings;
    for (size_t i = 0; i < settings->anonymous_range_count && !peer->unix_socket; i++)
        if (range_contains(settings->anonymous_ranges[i], peer->address))
            return true;
    return settings->anonymous_local && (peer->unix_socket || address_is_loopback(peer->address));
}

static struct tenant *check_password(const struct credentials *credentials)
{
    struct tenant *tenant = tenant_named(credentials->name);
    bool right = tenant && credentials->password.length == SANDBOX_PASSWORD_LENGTH &&
                 CRYPTO_memcmp(tenant->sandbox->password, credentials->password.data,
                               SANDBOX_PASSWORD_LENGTH) == 0;
    return right ? tenant : NULL;
}

struct tenant *identify(const struct peer *peer, const struct credentials *credentials)
{
    struct tenant *tenant = credentials ? check_password(credentials) : peer->claimant;
    if (peer->disputed || (peer->claimant && tenant != peer->claimant))
        return NULL;
    if (!tenant && !credentials && may_be_anonymous(peer))
        tenant = tenant_named(SLICE(DEFAULT_SANDBOX));
    if (!tenant || tenant->gone ||
        (tenant->sandbox->needs_both && !(credentials && peer->by_source)))
        return NULL;
    return tenant;
}

struct tenant *identify_by_header(const struct peer *peer, struct slice header)
{
    if (!header.data)
        return identify(peer, NULL);
    SECRET_BUFFER(pair);
    struct credentials credentials;
    bool readable = http_decode_basic(header, &pair) &&
                    slice_cut(buffer_slice(&pair), ':', &credentials.name, &credentials.password);
    return readable ? identify(peer, &credentials) : NULL;
}
