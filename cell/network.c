#include "cell/network.h"

#include "cell/program.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <unistd.h>

#define LOOPBACK_INDEX 1

/* Loopback is the command's own, and so is our address, on which its servers may listen too. */
static const char rules[] =
    "table inet eclusa {\n"
    "  chain output {\n"
    "    type nat hook output priority -100;\n"
    "    meta nfproto ipv4 udp dport 53 dnat ip to " CELL_ADDRESS "\n"
    "    ip daddr 127.0.0.0/8 return\n"
    "    ip daddr " CELL_ADDRESS " return\n"
    "    ip6 daddr ::1 return\n"
    "    meta nfproto ipv4 tcp dport 53 dnat ip to " CELL_ADDRESS "\n"
    "    meta nfproto ipv4 meta l4proto tcp dnat ip to " CELL_ADDRESS ":" CELL_CAPTURE_PORT "\n"
    "    meta l4proto tcp redirect to :" CELL_CAPTURE_PORT "\n"
    "  }\n"
    "}\n";

static void add_attribute(struct buffer *body, unsigned short type, struct slice value)
{
    struct rtattr header = {.rta_len = (unsigned short)RTA_LENGTH(value.length), .rta_type = type};
    BUFFER_PUSH(body, header);
    buffer_add(body, value); /* each of ours is a whole number of words */
}

static bool ask_kernel(uint16_t type, uint16_t flags, struct slice body)
{
    SCOPED_BUFFER(request);
    struct nlmsghdr header = {
        .nlmsg_len = (uint32_t)NLMSG_LENGTH(body.length),
        .nlmsg_type = type,
        .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags,
    };
    BUFFER_PUSH(&request, header);
    buffer_add(&request, body);

    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } reply;
    CLEANUP(descriptor_close) int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || send(fd, request.data, buffer_length(&request), 0) < 0 ||
        recv(fd, &reply, sizeof reply, 0) != sizeof reply)
        return false;
    errno = -reply.outcome.error;
    return !errno;
}

/* A resolver asks for no IPv4 addresses unless the machine has one besides loopback's. */
static bool raise_loopback(void)
{
    struct ifinfomsg link = {
        .ifi_index = LOOPBACK_INDEX, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    struct ifaddrmsg address = {
        .ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = LOOPBACK_INDEX};
    in_addr_t own = inet_addr(CELL_ADDRESS);
    SCOPED_BUFFER(body);
    BUFFER_PUSH(&body, address);
    add_attribute(&body, IFA_LOCAL, SLICE_OF_BYTES(own));
    return ask_kernel(RTM_NEWLINK, 0, SLICE_OF_BYTES(link)) &&
           ask_kernel(RTM_NEWADDR, NLM_F_CREATE, buffer_slice(&body));
}

/* Makes every address local, since a connection with no route fails before it is diverted. */
static bool route_to_loopback(unsigned char family)
{
    struct rtmsg route = {
        .rtm_family = family,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_scope = RT_SCOPE_HOST,
        .rtm_type = RTN_LOCAL,
    };
    uint32_t device = LOOPBACK_INDEX;
    in_addr_t own = inet_addr(CELL_ADDRESS);
    SCOPED_BUFFER(body);
    BUFFER_PUSH(&body, route);
    add_attribute(&body, RTA_OIF, SLICE_OF_BYTES(device));
    if (family == AF_INET)
        add_attribute(&body, RTA_PREFSRC, SLICE_OF_BYTES(own));
    return ask_kernel(RTM_NEWROUTE, NLM_F_CREATE, buffer_slice(&body));
}

static bool add_listener(struct buffer *listeners, const char *text, enum way way,
                         struct error *error)
{
    struct listener listener;
    if (!listener_open(&listener, text, way, error))
        return false;
    BUFFER_PUSH(listeners, listener);
    return true;
}

/* A kernel may have no IPv6, so only the first of each pair has to open. */
static bool add_pair(struct buffer *listeners, const char *ipv4, const char *port, enum way way,
                     struct error *error)
{
    CLEANUP(string_free)
    char *first = string_format("%s:%s", ipv4, port), *second = string_format("[::1]:%s", port);
    add_listener(listeners, second, way, error);
    return add_listener(listeners, first, way, error);
}

bool network_listen(const struct host_ports *ports, struct buffer *listeners, struct error *error)
{
    if (!raise_loopback())
        return fail_errno(error, "cannot set up a network namespace");
    for (size_t i = 0; i < ports->count; i++) {
        CLEANUP(string_free) char *port = string_format("%u", ports->items[i]);
        if (!add_pair(listeners, "127.0.0.1", port, WAY_HOST_PORT, error))
            return fail(error, "--host-port %s cannot be opened inside the sandbox", port);
    }
    return add_pair(listeners, CELL_ADDRESS, CELL_CAPTURE_PORT, WAY_TRANSPARENT, error) &&
           add_listener(listeners, CELL_PROXY, WAY_PROXY, error) &&
           add_listener(listeners, CELL_ADDRESS ":53", WAY_DNS_STREAM, error) &&
           add_listener(listeners, CELL_ADDRESS ":53", WAY_DNS_DATAGRAMS, error);
}

bool network_capture(const char *nft, struct error *error)
{
    SCOPED_BUFFER(complaint);
    if (!nft)
        return fail(error, "nftables is not installed");
    if (!program_run((const char *const[]){nft, rules, NULL}, (char *const[]){NULL}, STDERR_FILENO,
                     &complaint)) {
        struct slice text = buffer_slice(&complaint);
        return fail(error, "nftables does not work here (%.*s)",
                    SLICE_ARGS(slice_first(text, slice_find(text, '\n'))));
    }
    route_to_loopback(AF_INET6);
    return route_to_loopback(AF_INET) ||
           fail_errno(error, "cannot add a route for nftables to divert");
}
