/* The command's network: loopback alone, where every other address leads to our listeners. */
#pragma once

#include "proxy/keeper/keeper.h"

/* Ours, inside. The ports are ones that a command's own servers have no use for. */
#define CELL_ADDRESS "198.19.0.1"
#define CELL_CAPTURE_PORT "1"
#define CELL_PROXY CELL_ADDRESS ":2"

#define HOST_PORTS_MAX 64

struct host_ports {
    uint16_t items[HOST_PORTS_MAX];
    size_t count;
};

/* These act on the caller's network namespace, which is new. */

/* Appends to `listeners`, of struct listener. */
MUST_USE bool network_listen(const struct host_ports *ports, struct buffer *listeners,
                             struct error *error);

/* Diverts TCP and DNS to the listeners. A failure opens no way out. `nft` may be NULL. */
bool network_capture(const char *nft, struct error *error);
