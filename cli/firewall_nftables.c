/* A firewall as a file for `nft -f`. */
#include "cli/firewall.h"

#include <stdio.h>

/* What is sent to a door of each kind, and what the door takes. */
static const struct {
    const char *redirects, *takes;
} traffic[] = {
    [DOOR_PROXY] = {NULL, "tcp"},
    [DOOR_DNS] = {"meta l4proto { tcp, udp } th dport 53", "meta l4proto { tcp, udp } th"},
    [DOOR_TRANSPARENT] = {"meta l4proto tcp", "ct status dnat tcp"},
};

static const char *family_of(const struct door *door)
{
    return address_is_ipv4(door->endpoint.address) ? "ipv4" : "ipv6";
}

static const char *header_of(const struct door *door)
{
    return address_is_ipv4(door->endpoint.address) ? "ip" : "ip6";
}

static void print_accept(const struct door *door)
{
    if (address_is_unspecified(door->endpoint.address))
        printf("        meta nfproto %s fib daddr . iif type local", family_of(door));
    else
        printf("        %s daddr %s", header_of(door), address_text(door->endpoint.address).text);
    printf(" %s dport %d accept\n", traffic[door->kind].takes, door->endpoint.port);
}

static void print_redirect(const struct door *door)
{
    printf("        meta nfproto %s %s", family_of(door), traffic[door->kind].redirects);
    if (address_is_unspecified(door->endpoint.address))
        printf(" redirect to :%d\n", door->endpoint.port);
    else
        printf(" dnat %s to %s\n", header_of(door), endpoint_text(door->endpoint).text);
}

static void print_steering(const struct firewall *firewall)
{
    const struct door *doors = BUFFER_ITEMS(&firewall->doors, struct door);
    size_t count = BUFFER_COUNT(&firewall->doors, struct door);
    if (doors[count - 1].kind == DOOR_PROXY)
        return;

    printf("    chain steer {\n"
           "        type nat hook prerouting priority dstnat - 10\n"
           "        iifname != \"%s\" accept\n",
           firewall->bridge);
    for (size_t i = 0; i < count; i++) {
        if (doors[i].kind == DOOR_PROXY)
            print_accept(&doors[i]);
        else
            print_redirect(&doors[i]);
    }
    puts("    }");
}

static void print_input(const struct firewall *firewall)
{
    printf("    chain input {\n"
           "        type filter hook input priority filter - 10\n"
           "        iifname != \"%s\" accept\n"
           "        icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept\n"
           "        ct state invalid drop\n"
           "        ct direction reply accept\n",
           firewall->bridge);
    const struct door *doors = BUFFER_ITEMS(&firewall->doors, struct door);
    for (size_t i = 0; i < BUFFER_COUNT(&firewall->doors, struct door); i++)
        print_accept(&doors[i]);
    puts("        goto refuse\n"
         "    }");
}

void firewall_print_nftables(const struct firewall *firewall)
{
    const char *bridge = firewall->bridge;
    printf("# Makes eclusa the only way out of %s. Load it with `nft -f`.\n", bridge);
    firewall_begin_table(firewall, "inet");
    printf("    chain refuse {\n"
           "        meta l4proto tcp reject with tcp reset\n"
           "        reject\n"
           "    }\n"
           "    # The answer to a forged source would carry a guest's bytes out.\n"
           "    chain check_source {\n"
           "        type filter hook prerouting priority raw\n"
           "        iifname \"%s\" fib saddr . iif oif missing drop\n"
           "    }\n",
           bridge);
    firewall_print_bypass_chain();
    print_steering(firewall);
    print_input(firewall);
    printf("    chain forward {\n"
           "        type filter hook forward priority filter - 10\n"
           "        iifname \"%s\" goto refuse\n"
           "        oifname \"%s\" goto refuse\n"
           "    }\n"
           "}\n",
           bridge, bridge);
    firewall_print_bridge_table(firewall);
}
