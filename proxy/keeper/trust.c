/* Reads the extra roots for origins. */
#include "common/file.h"
#include "common/pattern.h"
#include "common/wire.h"
#include "proxy/keeper/state.h"
#include "proxy/net/tls.h"

#define ROOTS_SIZE_MAX (16 * MIB)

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
    return true;
}

void trust_brief(struct channel *worker)
{
    for (size_t i = 0; i < keeper.settings->upstream_cas.count; i++)
        channel_send(worker, TELL_ROOTS, buffer_slice(&roots[i]));
}

void trust_add_roots(const struct host *host, struct buffer *pem)
{
    for (size_t i = 0; i < keeper.settings->upstream_cas.count; i++) {
        struct cursor message = {buffer_slice(&roots[i]), false};
        struct slice pattern = cursor_take(&message), text = cursor_take(&message);
        if (!pattern.length || host_pattern_matches(pattern, host))
            buffer_printf(pem, "%.*s\n", SLICE_ARGS(text));
    }
}
