/* Finds out about the machine's network for the workers, and notices when it changes. */
#include "common/file.h"
#include "common/wire.h"
#include "proxy/keeper/state.h"
#include "proxy/net/dns_message.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <sys/stat.h>

#define RESOLV_CONF "/etc/resolv.conf"
#define HOSTS_FILE "/etc/hosts"
#define SYSTEM_FILE_MAX (16 * MIB)
#define FILE_POLL (5 * SECOND)
#define FAILED_RETRY 200

static struct buffer given_resolvers, description;
static int netlink_fd;
static struct watch netlink_watch;
static struct timer poll_timer;
static struct timespec file_times[2];
static bool stale; /* the last refresh failed, so an address of our own may pass for public */

static void add_resolver(struct buffer *list, struct endpoint endpoint)
{
    buffer_printf(list, "%s%s", buffer_length(list) ? "," : "", endpoint_text(endpoint).text);
}

static bool parse_resolver(const char *text, struct endpoint *endpoint, struct error *error)
{
    struct slice name, port;
    struct host host;
    authority_split(slice_of(text), &name, &port);
    endpoint->port = DNS_PORT;
    if (!host_parse(name, &host, error) || !host.literal ||
        (port.data && !port_parse(port, &endpoint->port, error)))
        return fail(error,
                    "--resolver takes an address, such as 192.0.2.53 or [::1]:5353, not \"%s\"",
                    text);
    endpoint->address = host.address;
    return true;
}

static bool next_word(struct slice *line, struct slice *word)
{
    *line = slice_trim(*line);
    *word = slice_first(*line, SMALLER(slice_find(*line, ' '), slice_find(*line, '\t')));
    *line = slice_after(*line, word->length);
    return word->length > 0;
}

/* Calls `take` with each line's first word and the rest, less comments. No file is an empty one. */
static void read_table(const char *path, struct buffer *out,
                       void (*take)(struct slice first, struct slice rest, struct buffer *out))
{
    SCOPED_BUFFER(contents);
    struct error error;
    if (!file_read(path, SYSTEM_FILE_MAX, &contents, &error))
        return;
    struct slice rest = buffer_slice(&contents), line, first;
    while (slice_next(&rest, '\n', &line)) {
        line.length = SMALLER(slice_find(line, '#'), slice_find(line, '\r'));
        if (next_word(&line, &first))
            take(first, line, out);
    }
}

static void take_nameserver(struct slice first, struct slice rest, struct buffer *out)
{
    struct endpoint endpoint = {.port = DNS_PORT};
    struct slice word;
    if (slice_is(first, "nameserver") && next_word(&rest, &word) &&
        address_parse(word, &endpoint.address))
        add_resolver(out, endpoint);
}

static void take_hosts(struct slice first, struct slice rest, struct buffer *out)
{
    struct address address;
    struct host host;
    struct error error;
    if (!address_parse(first, &address))
        return;
    for (struct slice word; next_word(&rest, &word);) {
        if (host_parse(word, &host, &error) && !host.literal) {
            wire_put(out, host_name(&host));
            BUFFER_PUSH(out, address);
        }
    }
}

static bool describe_addresses(struct buffer *out, struct error *error)
{
    SCOPED_BUFFER(addresses);
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return fail_errno(error,
                          "cannot list this machine's addresses, which must be kept private");
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        struct endpoint endpoint;
        if (each->ifa_addr && endpoint_from_socket(each->ifa_addr, &endpoint))
            BUFFER_PUSH(&addresses, endpoint.address);
    }
    freeifaddrs(interfaces);
    wire_put(out, buffer_slice(&addresses));
    return true;
}

/* Appends the body of TELL_MACHINE. */
static bool describe(struct buffer *out, struct error *error)
{
    SCOPED_BUFFER(listeners);
    SCOPED_BUFFER(resolvers);
    if (!describe_addresses(out, error))
        return false;
    for (size_t i = 0; i < keeper.listener_count; i++)
        if (!keeper.listeners[i].path)
            BUFFER_PUSH(&listeners, keeper.listeners[i].endpoint);
    if (watchpost_endpoint())
        BUFFER_PUSH(&listeners, *watchpost_endpoint());
    wire_put(out, buffer_slice(&listeners));

    buffer_add(&resolvers, buffer_slice(&given_resolvers));
    if (!buffer_length(&resolvers))
        read_table(RESOLV_CONF, &resolvers, take_nameserver);
    wire_put(out, buffer_length(&resolvers) ? buffer_slice(&resolvers) : SLICE("127.0.0.1:53"));
    read_table(HOSTS_FILE, out, take_hosts);
    return true;
}

void network_refresh(void)
{
    SCOPED_BUFFER(fresh);
    struct error error;
    bool was_stale = stale;
    stale = !describe(&fresh, &error);
    if (stale) {
        if (!was_stale)
            report("%s", error.message);
        timer_set_in(&poll_timer, FAILED_RETRY);
    } else if (!slice_equal(buffer_slice(&fresh), buffer_slice(&description))) {
        buffer_truncate(&description, 0);
        buffer_add(&description, buffer_slice(&fresh));
        crew_broadcast(TELL_MACHINE, buffer_slice(&description), -1);
    }
}

static bool file_changed(const char *path, struct timespec *known)
{
    struct stat status = {0};
    stat(path, &status);
    bool changed =
        status.st_ctim.tv_sec != known->tv_sec || status.st_ctim.tv_nsec != known->tv_nsec;
    *known = status.st_ctim;
    return changed;
}

static void on_news(struct task *task)
{
    (void)task;
    bool changed = watch_take(&netlink_watch);
    for (char byte; recv(netlink_fd, &byte, 1, 0) > 0;)
        continue; /* that something changed is all we need */
    changed |= file_changed(RESOLV_CONF, &file_times[0]);
    changed |= file_changed(HOSTS_FILE, &file_times[1]);
    timer_set_in(&poll_timer, FILE_POLL);
    if (changed || stale)
        network_refresh();
}

bool network_load(struct error *error)
{
    static struct task task = {.run = on_news};
    for (size_t i = 0; i < keeper.settings->resolvers.count; i++) {
        struct endpoint endpoint;
        if (!parse_resolver(keeper.settings->resolvers.items[i], &endpoint, error))
            return false;
        add_resolver(&given_resolvers, endpoint);
    }

    struct sockaddr_nl groups = {
        .nl_family = AF_NETLINK,
        .nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
    };
    netlink_fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (netlink_fd < 0 || bind(netlink_fd, (struct sockaddr *)&groups, sizeof groups) != 0)
        return fail_errno(error, "cannot watch this machine's addresses");
    watch_init(&netlink_watch, netlink_fd, EV_READ, &task);
    watch_enable(&netlink_watch, true);
    timer_init(&poll_timer, &task);
    timer_set_in(&poll_timer, FILE_POLL);
    return describe(&description, error);
}

void network_brief(struct channel *worker)
{
    channel_send(worker, TELL_MACHINE, buffer_slice(&description));
}

const char *network_given_resolvers(void)
{
    return buffer_string(&given_resolvers);
}
