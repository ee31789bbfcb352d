/* Issues leaves from the home's CA, and reads the extra roots for origins. */
#include "certs/leaf_cache.h"
#include "common/file.h"
#include "common/pattern.h"
#include "common/wire.h"
#include "proxy/keeper/state.h"
#include "proxy/net/tls.h"

#define ROOTS_SIZE_MAX (16 * MIB)

static struct ca ca;
static EVP_PKEY *leaf_key; /* new at each start, and never stored */
static struct leaf_cache cache;
static struct buffer roots[TRUST_FILES_MAX]; /* the bodies of TELL_ROOTS */

const char *upstream_ca_file(const char *text)
{
    struct slice host, file;
    return slice_cut(slice_of(text), '=', &host, &file) && !slice_has(host, '/') ? file.data : text;
}

static bool read_roots(const char *text, struct buffer *message, struct error *error)
{
    const char *file = upstream_ca_file(text);
    struct host pattern = {0};
    if (file != text &&
        !host_pattern_parse((struct slice){text, (size_t)(file - text) - 1}, &pattern, error))
        return fail_within(error, "--upstream-ca");

    SCOPED_BUFFER(pem);
    if (!file_read(file, ROOTS_SIZE_MAX, &pem, error))
        return fail_within(error, "--upstream-ca");
    if (!tls_check_roots(buffer_slice(&pem), error))
        return fail_within(error, "--upstream-ca %s", file);
    wire_put(message, host_name(&pattern));
    wire_put(message, buffer_slice(&pem));
    return true;
}

bool trust_load(struct error *error)
{
    struct strings files = keeper.settings->upstream_cas;
    if (files.count > TRUST_FILES_MAX)
        return fail(error, "--upstream-ca can be given at most %d times", TRUST_FILES_MAX);
    for (size_t i = 0; i < files.count; i++)
        if (!read_roots(files.items[i], &roots[i], error))
            return false;

    leaf_key = certificate_new_key(error);
    return leaf_key && home_open_ca(keeper.home, &ca, error);
}

void trust_forget(void)
{
    leaf_cache_clear(&cache);
    EVP_PKEY_free(TAKE(leaf_key));
    ca_close(&ca);
}

void trust_brief(struct channel *worker)
{
    SECRET_BUFFER(der);
    private_key_export(leaf_key, &der);
    channel_send(worker, TELL_LEAF_KEY, buffer_slice(&der));
    for (size_t i = 0; i < keeper.settings->upstream_cas.count; i++)
        channel_send(worker, TELL_ROOTS, buffer_slice(&roots[i]));
}

bool trust_issue_leaf(struct channel *worker, struct slice name)
{
    struct host host;
    struct error error;
    if (!host_parse(name, &host, &error) || !slice_equal(name, host_name(&host)))
        return false;

    X509 *leaf = leaf_cache_get(&cache, name, clock_wall());
    if (!leaf) {
        leaf = certificate_new_leaf(&host, leaf_key, ca.certificate, ca.key, clock_wall(), &error);
        if (leaf)
            leaf_cache_put(&cache, name, leaf);
        else
            report("%s", error.message);
    }

    SCOPED_BUFFER(der);
    SCOPED_BUFFER(reply);
    if (leaf)
        certificate_export(leaf, &der);
    wire_put(&reply, name);
    wire_put(&reply, buffer_slice(&der));
    channel_send(worker, TELL_LEAF, buffer_slice(&reply));
    return true;
}
