/*
 * The keeper's messages to a worker: a letter for the type and then the body, between separators.
 * A worker trusts its keeper, so what travels as a structure or a descriptor is not varied.
 */
#include "proxy/worker/worker.h"

#include "common/wire.h"
#include "proxy/net/resolver.h"
#include "proxy/worker/tenant.h"
#include "tests/fuzz/fuzz.h"

#define SEPARATOR SLICE("\n--\n")

static const enum to_worker types[] = {
    ['c'] = TELL_CHAIN,        ['m'] = TELL_MACHINE, ['b'] = TELL_SANDBOX,
    ['B'] = TELL_SANDBOX_GONE, ['s'] = TELL_SECRET,  ['S'] = TELL_SECRET_GONE,
    ['p'] = TELL_PARENT_LOGIN, ['l'] = TELL_LEAF,    ['a'] = TELL_ANSWER,
    ['w'] = TELL_WITHDRAWAL,   ['r'] = TELL_ROOTS,   ['u'] = TELL_AUDIT_STATE,
    ['y'] = TELL_SYNC,
};

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    struct error error;
    static struct counters counters;
    worker.keeper.broken = true; /* so its answers go nowhere */
    worker.accounts.memory = allocate(account_size(1));
    worker.counters = &counters;
    REQUIRE(loop_open(&error) && resolver_open(SECOND, &error));
    return 0;
}

static bool obeys(enum to_worker type, struct slice body)
{
    CLEANUP(string_free) char *copy = body.length ? fuzz_copy(body) : NULL;
    struct error error = {{0}};
    bool obeyed = worker_obey(&(struct message){type, {copy ? copy : "", body.length}}, &error);
    REQUIRE(obeyed || error.message[0]);
    return obeyed;
}

/* Appends its name to `names`, with a NUL. */
static bool takes_sandbox(struct slice record, struct buffer *names)
{
    SCOPED_BUFFER(body);
    static const struct tenancy tenancy;
    BUFFER_PUSH(&body, tenancy);
    buffer_add(&body, record);
    CLEANUP(sandbox_free_at) struct sandbox *meant = sandbox_import(record);
    REQUIRE(obeys(TELL_SANDBOX, buffer_slice(&body)) == (meant != NULL));
    if (!meant)
        return false;
    const struct tenant *tenant = tenant_named(slice_of(meant->name));
    REQUIRE(tenant && strcmp(tenant->sandbox->password, meant->password) == 0);
    buffer_add_bytes(names, meant->name, strlen(meant->name) + 1);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_BUFFER(names);
    for (struct slice input = fuzz_slice(data, size); input.length;) {
        struct slice body = fuzz_take_until(&input, SEPARATOR);
        enum to_worker type = types[fuzz_take_byte(&body) % COUNT_OF(types)];
        if (type == TELL_SETTINGS || /* a letter that is not in the table */
            !(type == TELL_SANDBOX ? takes_sandbox(body, &names) : obeys(type, body)))
            break;
        REQUIRE(type != TELL_SANDBOX_GONE || !tenant_named(body));
        REQUIRE(type != TELL_SECRET_GONE || !secrets_find(&worker.secrets, body));
    }

    for (struct slice rest = buffer_slice(&names), name; slice_cut(rest, '\0', &name, &rest);)
        REQUIRE(obeys(TELL_SANDBOX_GONE, name));
    REQUIRE(!tenant_count() && !tenant_at((struct address){{0}}));
    secrets_clear(&worker.secrets);
    return 0;
}
