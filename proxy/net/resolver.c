#include "proxy/net/resolver.h"

#include "common/table.h"
#include "proxy/net/dns.h"

#include <stdlib.h>

/*
 * How long one family's answer waits for the other's (RFC 8305, section 3). IPv4 is worth a longer
 * wait, because a machine can have IPv6 answers and no IPv6 route.
 */
#define WAIT_FOR_IPV6 50
#define WAIT_FOR_IPV4 SECOND

/*
 * What is known of a name. It is `answered` once its waiters have been told. A query cannot be
 * cancelled, so an entry that has left the cache lives on until its queries have ended.
 */
struct name {
    struct table_entry entry;
    struct host host;
    struct dns_query ipv4, ipv6;
    bool cached, answered;
    int64_t asked;
    LIST_HEAD(, lookup) waiters;
    struct task task;
    struct timer deadline;
};

struct fixed_host {
    struct table_entry entry;
    struct address
        *addresses; /* only as many as it has: a hosts file can list a great many names */
    size_t count;
    char name[];
};

static struct table names, fixed_hosts;
static size_t name_count; /* with those that have left the cache */
static int64_t patience;

bool resolver_open(int64_t timeout, struct error *error)
{
    patience = timeout;
    return dns_open(timeout, error);
}

bool resolver_set_servers(struct slice servers, struct error *error)
{
    return dns_set_servers(servers, error);
}

static void free_fixed_host(struct table_entry *entry)
{
    struct fixed_host *fixed = CONTAINER_OF(entry, struct fixed_host, entry);
    free(fixed->addresses);
    free(fixed);
}

void resolver_forget_hosts(void)
{
    table_clear(&fixed_hosts, free_fixed_host);
}

static void add_address(struct addresses *addresses, struct address address)
{
    if (addresses->count < ADDRESSES_MAX)
        addresses->items[addresses->count++] = address;
}

void resolver_add_host(struct slice name, struct address address)
{
    struct table_entry *entry = table_find(&fixed_hosts, name);
    if (!entry) {
        struct fixed_host *added = allocate(sizeof *added + name.length);
        name.data = memcpy(added->name, name.data, name.length);
        entry = &added->entry;
        table_insert(&fixed_hosts, entry, name);
    }
    struct fixed_host *fixed = CONTAINER_OF(entry, struct fixed_host, entry);
    if (fixed->count == ADDRESSES_MAX)
        return;
    fixed->addresses = reallocate(fixed->addresses, (fixed->count + 1) * sizeof address);
    fixed->addresses[fixed->count++] = address;
}

/* Alternates the families, in the order in which they should be tried. */
static void tell(struct lookup *lookup, const struct name *name)
{
    for (size_t i = 0; i < DNS_ANSWERS_MAX; i++) {
        if (i < name->ipv6.count)
            add_address(&lookup->found, name->ipv6.addresses[i]);
        if (i < name->ipv4.count)
            add_address(&lookup->found, name->ipv4.addresses[i]);
    }
    lookup->failure = name->ipv4.pending ? "the DNS server did not answer" : name->ipv4.failure;
}

static bool is_fresh(const struct name *name)
{
    int64_t ttl = RESOLVER_TTL_MAX;
    if (name->ipv4.count)
        ttl = SMALLER(ttl, name->ipv4.ttl);
    if (name->ipv6.count)
        ttl = SMALLER(ttl, name->ipv6.ttl);
    /* Half an answer, with the IPv4 half lost, may be useless: do not keep it for long. */
    if (!name->ipv4.count && !name->ipv4.definite)
        ttl = SMALLER(ttl, patience);
    return (name->ipv4.count || name->ipv6.count) && clock_steady() < name->asked + ttl;
}

static void release_if_unused(struct name *name)
{
    if (name->cached || name->ipv4.pending || name->ipv6.pending)
        return;
    task_cancel(&name->task);
    free(name);
    name_count--;
}

static void evict(struct name *name)
{
    table_remove(&names, &name->entry);
    name->cached = false;
    release_if_unused(name);
}

static void answer(struct name *name)
{
    name->answered = true;
    timer_stop(&name->deadline);
    for (struct lookup *lookup; (lookup = LIST_FIRST(&name->waiters));) {
        lookup_cancel(lookup);
        tell(lookup, name);
        task_post(lookup->task);
    }
    if (!is_fresh(name))
        evict(name);
}

static void on_news(struct task *task)
{
    struct name *name = CONTAINER_OF(task, struct name, task);
    if (name->answered) {
        release_if_unused(name);
    } else if (!(name->ipv4.pending || name->ipv6.pending) || timer_is_due(&name->deadline)) {
        answer(name);
    } else if (name->ipv4.count || name->ipv6.count) {
        int64_t enough = clock_steady() + (name->ipv4.count ? WAIT_FOR_IPV6 : WAIT_FOR_IPV4);
        timer_set(&name->deadline, SMALLER(enough, name->deadline.due));
    }
}

static bool make_room(void)
{
    struct table_entry *entry = table_oldest(&names);
    while (entry && name_count >= RESOLVER_NAMES_MAX) {
        struct name *name = CONTAINER_OF(entry, struct name, entry);
        entry = table_newer(entry);
        if (name->answered)
            evict(name);
    }
    return name_count < RESOLVER_NAMES_MAX;
}

static struct name *ask(const struct host *host)
{
    struct name *name = allocate(sizeof *name);
    name_count++;
    name->host = *host;
    name->cached = true;
    name->asked = clock_steady();
    name->task.run = on_news;
    timer_init(&name->deadline, &name->task);
    timer_set(&name->deadline, name->asked + patience);
    table_insert(&names, &name->entry, host_name(&name->host));
    dns_ask(&name->ipv4, host, AF_INET, &name->task);
    dns_ask(&name->ipv6, host, AF_INET6, &name->task);
    return name;
}

static bool answer_without_dns(const struct host *host, struct addresses *found)
{
    struct table_entry *entry = table_find(&fixed_hosts, host_name(host));
    const struct fixed_host *fixed = entry ? CONTAINER_OF(entry, struct fixed_host, entry) : NULL;
    if (host->literal)
        add_address(found, host->address);
    else if (fixed)
        for (size_t i = 0; i < fixed->count; i++)
            add_address(found, fixed->addresses[i]);
    else if (host_is_localhost(host))
        add_address(found, address_loopback(true));
    return found->count > 0;
}

void lookup_start(struct lookup *lookup, const struct host *host, struct task *task)
{
    *lookup = (struct lookup){.task = task};
    if (answer_without_dns(host, &lookup->found))
        return;

    struct table_entry *entry = table_find(&names, host_name(host));
    struct name *name = entry ? CONTAINER_OF(entry, struct name, entry) : NULL;
    if (name && name->answered) {
        if (is_fresh(name)) {
            tell(lookup, name);
            return;
        }
        evict(TAKE(name));
    }
    if (!name && !make_room()) {
        lookup->failure = "too many names are being looked up at once";
        return;
    }
    if (!name)
        name = ask(host);
    lookup->waiting = true;
    LIST_INSERT_HEAD(&name->waiters, lookup, link);
}

void lookup_cancel(struct lookup *lookup)
{
    if (lookup->waiting)
        LIST_REMOVE(lookup, link);
    lookup->waiting = false;
}
