/* The nftables table that keeps a bridge's ports apart, and each to its own addresses. */
#include "cli/firewall.h"

#include "common/text.h"

#include <stdio.h>

static void spell_address(struct buffer *out, const struct pin *pin)
{
    buffer_printf(out, "\"%s\" . %s", pin->port, pin->spelling.text);
}

static void spell_number(struct buffer *out, const struct pin *pin)
{
    buffer_printf(out, "\"%s\" . 0x", pin->port);
    text_add_hex(out, (struct slice){(const char *)pin->address.bytes, sizeof pin->address.bytes});
}

static void spell_port(struct buffer *out, const struct pin *pin)
{
    buffer_printf(out, "\"%s\"", pin->port);
}

/*
 * The address that a neighbour solicitation or advertisement is about. nft 1.0.6 has no name for
 * the field, and compares a nameless one only with numbers, so it needs a set of its own.
 */
#define ND_TARGET "@nh,384,128"

/* Orchestrators add to these, so their names and types are an interface. */
static const struct pin_set {
    const char *name, *type;
    enum pin_kind kind;
    void (*spell)(struct buffer *out, const struct pin *pin);
} pin_sets[] = {
    {"ipv4", "type ifname . ipv4_addr", PIN_IPV4, spell_address},
    {"ipv6", "type ifname . ipv6_addr", PIN_IPV6, spell_address},
    {"ipv6_targets", "typeof iifname . " ND_TARGET, PIN_IPV6, spell_number},
    {"macs", "type ifname . ether_addr", PIN_MAC, spell_address},
    {"mac_ports", "type ifname", PIN_MAC, spell_port},
};

/* A VLAN tag is a frame's `ether type`, so a tagged frame is dropped whatever it holds. */
static const char pinned_chains[] =
    "    chain from_guest {\n"
    "        ether type != { ip, ip6, arp } drop\n"
    "        iifname @mac_ports iifname . ether saddr != @macs drop\n"
    "        iifname @mac_ports iifname . arp saddr ether != @macs drop\n"
    "        iifname . ip saddr @ipv4 accept\n"
    "        iifname . arp saddr ip @ipv4 accept\n"
    "        ether type ip6 goto from_guest_ipv6\n"
    "        drop\n"
    "    }\n"
    "    chain from_guest_ipv6 {\n"
    "        # An extension header could hide an advertisement.\n"
    "        ip6 nexthdr != { tcp, udp, icmpv6 } drop\n"
    "        icmpv6 type nd-neighbor-advert iifname . " ND_TARGET " != @ipv6_targets drop\n"
    "        iifname . ip6 saddr @ipv6 accept\n"
    "        ip6 saddr fe80::/10 icmpv6 type nd-neighbor-solicit accept\n"
    "        drop\n"
    "    }\n"
    "    # A guest that takes another's MAC still gets none of its packets.\n"
    "    chain to_guest {\n"
    "        oifname . ip daddr @ipv4 accept\n"
    "        oifname . arp daddr ip @ipv4 accept\n"
    "        oifname . ip6 daddr @ipv6 accept\n"
    "        icmpv6 type nd-neighbor-solicit oifname . " ND_TARGET " @ipv6_targets accept\n"
    "        ip6 daddr fe80::/10 icmpv6 type nd-neighbor-advert accept\n"
    "        drop\n"
    "    }\n";

static const char unpinned_chains[] = "    chain from_guest {\n"
                                      "        ether type != { ip, ip6, arp } drop\n"
                                      "    }\n";

static void print_set(const struct firewall *firewall, const struct pin_set *set)
{
    SCOPED_BUFFER(elements);
    const struct pin *pins = BUFFER_ITEMS(&firewall->pins, struct pin);
    for (size_t i = 0; i < BUFFER_COUNT(&firewall->pins, struct pin); i++) {
        if (pins[i].kind != set->kind)
            continue;
        buffer_add_string(&elements, "            ");
        set->spell(&elements, &pins[i]);
        buffer_add_string(&elements, ",\n");
    }
    printf("    set %s {\n        %s\n", set->name, set->type);
    if (buffer_length(&elements))
        printf("        elements = {\n%s        }\n", buffer_string(&elements));
    puts("    }");
}

/* A chain with one rule, for frames that come in by a port (`side` 'i') or go out by one ('o'). */
static void print_hook(const struct firewall *firewall, const char *hook, char side,
                       const char *rule)
{
    printf("    chain %s {\n        type filter hook %s priority filter\n", hook, hook);
    if (firewall->port_prefix)
        printf("        %cifname \"%s*\" %s\n", side, firewall->port_prefix, rule);
    else /* nft quotes a line that the kernel refuses, with its comment. */
        printf("        meta %cbrname \"%s\" %s # if not supported, use --port-prefix\n", side,
               firewall->bridge, rule);
    puts("    }");
}

void firewall_begin_table(const struct firewall *firewall, const char *family)
{
    /* Only a table that exists can be deleted. The whole file is one transaction. */
    printf("\nadd table %s eclusa_%s\n", family, firewall->bridge);
    printf("delete table %s eclusa_%s\n", family, firewall->bridge);
    printf("table %s eclusa_%s {\n", family, firewall->bridge);
}

void firewall_print_bridge_table(const struct firewall *firewall)
{
    bool pinned = buffer_length(&firewall->pins) > 0;
    firewall_begin_table(firewall, "bridge");
    for (size_t i = 0; pinned && i < COUNT_OF(pin_sets); i++)
        print_set(firewall, &pin_sets[i]);
    fputs(pinned ? pinned_chains : unpinned_chains, stdout);

    print_hook(firewall, "prerouting", 'i', "jump from_guest");
    print_hook(firewall, "forward", 'i', "drop");
    if (pinned)
        print_hook(firewall, "output", 'o', "jump to_guest");
    puts("}");
}

void firewall_print_bypass_chain(void)
{
    puts("    # Frames to these groups pass no bridge hook, and arrive as the port's own.\n"
         "    chain bypass {\n"
         "        type filter hook prerouting priority raw\n"
         "        ether daddr 01:80:c2:00:00:00/44 drop\n"
         "    }");
}
