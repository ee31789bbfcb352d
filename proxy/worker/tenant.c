#include "proxy/worker/tenant.h"

#include "proxy/net/socket.h"
#include "proxy/worker/worker.h"

#include <stdlib.h>

struct tenant_source {
    struct table_entry entry;
    struct range range;
    struct tenant *tenant;
};

static struct table by_name, by_source, doors;
static size_t sources_of_length[128 + 1];

static void set_sandbox(struct tenant *tenant, struct sandbox *sandbox)
{
    sandbox_free(tenant->sandbox);
    tenant->sandbox = sandbox;
    sandbox->secrets.beneath = &worker.secrets;
}

/* Its listener is closed to every sandbox, even if another instance is the one that holds it. */
static void add_door(struct tenant *tenant)
{
    const char *listener = tenant->sandbox->listener;
    struct error unused;
    if (listener && socket_parse_endpoint(slice_of(listener), &tenant->door, &unused))
        table_insert(&doors, &tenant->by_door, SLICE_OF_BYTES(tenant->door));
    worker.machine.doors = &doors;
}

void tenant_add(struct sandbox *sandbox, struct tenancy tenancy)
{
    static uint64_t last_serial;
    struct tenant *tenant = tenant_retain(allocate(sizeof *tenant));
    set_sandbox(tenant, sandbox);
    tenant->tenancy = tenancy;
    tenant->serial = ++last_serial;
    tenant->account = slots_at(&worker.accounts, tenancy.account_slot);
    turnstile_init(&tenant->lookups, TENANT_LOOKUPS_MAX);
    turnstile_init(&tenant->leaves, TENANT_LEAVES_MAX);

    memcpy(tenant->name, sandbox->name, sizeof tenant->name);
    table_insert(&by_name, &tenant->by_name, slice_of(tenant->name));
    add_door(tenant);
    tenant->sources = allocate(sandbox->source_count * sizeof *tenant->sources);
    for (size_t i = 0; i < sandbox->source_count; i++) {
        struct tenant_source *source = &tenant->sources[i];
        *source = (struct tenant_source){.range = sandbox->sources[i], .tenant = tenant};
        table_insert(&by_source, &source->entry, SLICE_OF_BYTES(source->range));
        sources_of_length[source->range.bits]++;
    }
}

void tenant_change(struct tenant *tenant, struct sandbox *sandbox, struct tenancy tenancy)
{
    sandbox->source_count = tenant->sandbox->source_count;
    set_sandbox(tenant, sandbox);
    tenant->tenancy.paused = tenancy.paused;
}

void tenant_remove(struct tenant *tenant)
{
    table_remove(&by_name, &tenant->by_name);
    if (tenant->by_door.key.data)
        table_remove(&doors, &tenant->by_door);
    for (size_t i = 0; i < tenant->sandbox->source_count; i++) {
        table_remove(&by_source, &tenant->sources[i].entry);
        sources_of_length[tenant->sources[i].range.bits]--;
    }
    secrets_clear(&tenant->sandbox->secrets);
    tenant->gone = true;
    tenant_release(tenant);
}

struct tenant *tenant_named(struct slice name)
{
    struct table_entry *entry = table_find(&by_name, name);
    return entry ? CONTAINER_OF(entry, struct tenant, by_name) : NULL;
}

struct tenant *tenant_at(struct address source)
{
    for (unsigned bits = COUNT_OF(sources_of_length); by_source.count && bits-- > 0;) {
        if (!sources_of_length[bits])
            continue;
        struct range range = range_around(source, bits);
        struct table_entry *entry = table_find(&by_source, SLICE_OF_BYTES(range));
        if (entry && range_contains(range, source))
            return CONTAINER_OF(entry, struct tenant_source, entry)->tenant;
    }
    return NULL;
}

size_t tenant_count(void)
{
    return by_name.count;
}

struct tenant *tenant_retain(struct tenant *tenant)
{
    if (tenant)
        tenant->references++;
    return tenant;
}

void tenant_release(struct tenant *tenant)
{
    if (!tenant || --tenant->references)
        return;
    sandbox_free(tenant->sandbox);
    free(tenant->sources);
    free(tenant);
}

bool tenant_has_profile(struct tenant *tenant)
{
    if (tenant->policy_number != worker.policies) {
        tenant->policy_number = worker.policies;
        tenant->has_profile = policy_find_profile(worker.policy, slice_of(tenant->sandbox->profile),
                                                  &tenant->profile);
        policy_limits(worker.policy, tenant->profile, &tenant->limits);
        BUFFER_FOREACH(struct limit, own, &tenant->sandbox->limits)
            limits_lower(&tenant->limits, *own);
    }
    return tenant->has_profile;
}

const struct limits *tenant_limits(struct tenant *tenant)
{
    tenant_has_profile(tenant);
    return &tenant->limits;
}

void tenant_decide(struct tenant *tenant, struct question *question, const struct address *address,
                   struct decision *decision)
{
    bool has_profile = tenant_has_profile(tenant);
    question->now = clock_wall();
    question->profile = tenant->profile;
    question->machine = &worker.machine;
    question->atlas = worker.atlas;
    if (has_profile && !slice_is(host_name(&question->to.host), PROBE_HOST))
        policy_decide(worker.policy, question, address, decision);
    else
        *decision = (struct decision){.verdict = VERDICT_DENY, .reason = REASON_NOT_ALLOWED};
}

size_t tenant_take(struct tenant *tenant, enum measure measure, size_t amount,
                   struct shortfall *shortfall)
{
    const struct limits *limits = tenant_limits(tenant);
    if (!limits->limited[measure])
        return amount;
    return (size_t)account_take(tenant->account, limits, measure, (int64_t)amount, clock_wall(),
                                shortfall);
}
