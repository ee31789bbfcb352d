/* A firewall as a shell script for iptables and ip6tables, which hangs from DOCKER-USER. */
#include "cli/firewall.h"

#include <stdio.h>

static const struct family {
    const char *program;
    bool is_ipv4;
} families[] = {{"iptables", true}, {"ip6tables", false}};

static const char preamble[] =
    "set -eu\n"
    "\n"
    "# usage: hook PROGRAM TABLE CHAIN RULE...\n"
    "hook() {\n"
    "    program=$1 table=$2\n"
    "    shift 2\n"
    "    \"$program\" -w -t \"$table\" -C \"$@\" 2>/dev/null ||\n"
    "        \"$program\" -w -t \"$table\" -I \"$@\"\n"
    "}\n"
    "\n"
    "# usage: attach PROGRAM\n"
    "attach() {\n"
    "    \"$1\" -w -S DOCKER-USER >/dev/null 2>&1 || \"$1\" -w -N DOCKER-USER\n"
    "    hook \"$1\" filter FORWARD -j DOCKER-USER\n"
    "    hook \"$1\" filter DOCKER-USER -i \"$bridge\" -j \"eclusa-no-$bridge\"\n"
    "    hook \"$1\" filter DOCKER-USER -o \"$bridge\" -j \"eclusa-no-$bridge\"\n"
    "    hook \"$1\" filter INPUT -i \"$bridge\" -j \"eclusa-in-$bridge\"\n"
    "    hook \"$1\" nat PREROUTING -i \"$bridge\" -j \"eclusa-to-$bridge\"\n"
    "    # The answer to a forged source would carry a guest's bytes out.\n"
    "    hook \"$1\" raw PREROUTING -i \"$bridge\" -m rpfilter --invert -j DROP\n"
    "}\n";

static void print_accept(const char *chain, const struct door *door, const char *protocol)
{
    printf("-A eclusa-%s-$bridge -p %s --dport %d", chain, protocol, door->endpoint.port);
    if (address_is_unspecified(door->endpoint.address))
        printf(" -m addrtype --dst-type LOCAL --limit-iface-in");
    else
        printf(" -d %s", address_text(door->endpoint.address).text);
    if (door->kind == DOOR_TRANSPARENT)
        printf(" -m conntrack --ctstate DNAT");
    puts(" -j ACCEPT");
}

static void print_admission(const struct door *door, const char *protocol)
{
    print_accept("in", door, protocol);
}

static void print_steering(const struct door *door, const char *protocol)
{
    if (door->kind == DOOR_PROXY) {
        print_accept("to", door, protocol);
        return;
    }
    printf("-A eclusa-to-$bridge -p %s%s", protocol, door->kind == DOOR_DNS ? " --dport 53" : "");
    if (address_is_unspecified(door->endpoint.address))
        printf(" -j REDIRECT --to-ports %d\n", door->endpoint.port);
    else
        printf(" -j DNAT --to-destination %s\n", endpoint_text(door->endpoint).text);
}

static void print_doors(const struct firewall *firewall, const struct family *family,
                        void (*print)(const struct door *, const char *protocol))
{
    const struct door *doors = BUFFER_ITEMS(&firewall->doors, struct door);
    for (size_t i = 0; i < BUFFER_COUNT(&firewall->doors, struct door); i++) {
        if (address_is_ipv4(doors[i].endpoint.address) != family->is_ipv4)
            continue;
        print(&doors[i], "tcp");
        if (doors[i].kind == DOOR_DNS)
            print(&doors[i], "udp");
    }
}

/* Naming a chain empties it, and each table changes in one step, so a second run opens no gap. */
static void print_family(const struct firewall *firewall, const struct family *family)
{
    printf("\n%s-restore -w --noflush <<RULES\n", family->program);
    puts("*filter\n"
         ":eclusa-no-$bridge -\n"
         ":eclusa-in-$bridge -\n"
         "-A eclusa-no-$bridge -p tcp -j REJECT --reject-with tcp-reset\n"
         "-A eclusa-no-$bridge -j REJECT");
    if (!family->is_ipv4)
        puts("-A eclusa-in-$bridge -p icmpv6 --icmpv6-type neighbour-solicitation -j ACCEPT\n"
             "-A eclusa-in-$bridge -p icmpv6 --icmpv6-type neighbour-advertisement -j ACCEPT");
    puts("-A eclusa-in-$bridge -m conntrack --ctstate INVALID -j DROP\n"
         "-A eclusa-in-$bridge -m conntrack --ctstate ESTABLISHED,RELATED --ctdir REPLY -j ACCEPT");
    print_doors(firewall, family, print_admission);
    puts("-A eclusa-in-$bridge -j eclusa-no-$bridge\n"
         "COMMIT\n"
         "*nat\n"
         ":eclusa-to-$bridge -");
    print_doors(firewall, family, print_steering);
    printf("COMMIT\n"
           "RULES\n"
           "attach %s\n",
           family->program);
}

void firewall_print_docker_user(const struct firewall *firewall)
{
    printf("#!/bin/sh\n"
           "# Makes eclusa the only way out of a bridge.\n"
           "bridge=%s\n"
           "%s",
           firewall->bridge, preamble);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        print_family(firewall, &families[i]);

    printf("\n# iptables sees neither ARP nor, as a rule, what passes between a bridge's ports.\n"
           "nft -f - <<'RULES'");
    firewall_begin_table(firewall, "inet");
    firewall_print_bypass_chain();
    puts("}");
    firewall_print_bridge_table(firewall);
    puts("RULES");
}
