/*
 * The plan of one bridge's firewall, and the printers that turn it into rules. Every name in a plan
 * has been checked, and needs no escaping in nftables or in a shell.
 */
#pragma once

#include "common/address.h"
#include "common/buffer.h"
#include "proxy/keeper/home.h"

#include <net/if.h>

/* In the order in which they claim a guest's packet. */
enum door_kind {
    DOOR_PROXY,
    DOOR_DNS,
    DOOR_TRANSPARENT,
    DOOR_KINDS,
};

/* A listener that guests may reach. A wildcard is any address of its family that the bridge has. */
struct door {
    enum door_kind kind;
    struct endpoint endpoint;
};

enum pin_kind {
    PIN_IPV4,
    PIN_IPV6,
    PIN_MAC,
};

/* An address that belongs to one port of the bridge. */
struct pin {
    char port[IFNAMSIZ];
    enum pin_kind kind;
    struct address address;       /* unless it is a MAC */
    struct address_text spelling; /* equal addresses are spelt alike */
};

struct firewall {
    const char *bridge;
    const char *port_prefix; /* NULL: the kernel says which ports are the bridge's */
    struct buffer doors;     /* of struct door, in order of kind */
    struct buffer pins;      /* of struct pin; with none, a port may use any address */
};

/* Each checks what a person wrote. The last two add it to the plan. */
MUST_USE bool firewall_check_interface(struct slice name, struct error *error);
MUST_USE bool firewall_add_door(struct firewall *firewall, enum door_kind kind, const char *text,
                                struct error *error);
MUST_USE bool firewall_add_guest(struct firewall *firewall, const char *text, struct error *error);

/* Adds the doors of the running instances, or else the usual one. */
MUST_USE bool firewall_find_doors(struct firewall *firewall, const struct home *home,
                                  struct error *error);

/* The nftables table that judges frames at the bridge's ports. Both formats include it. */
void firewall_print_bridge_table(const struct firewall *firewall);

/* A chain for an inet table, which stops the packets that get round that one. */
void firewall_print_bypass_chain(void);

/* Opens an nftables table that replaces any earlier one for this bridge. */
void firewall_begin_table(const struct firewall *firewall, const char *family);

void firewall_print_nftables(const struct firewall *firewall);
void firewall_print_docker_user(const struct firewall *firewall);
