/* The sockets that sandboxes connect to. The keeper opens them, and workers accept on them. */
#pragma once

#include "proxy/net/socket.h"
#include "proxy/worker/protocol.h"

#define LISTENERS_MAX 64
#define DEFAULT_LISTENER "127.0.0.1:3128"

struct listener {
    int fd;
    enum way way;
    char *path;               /* of a Unix socket, or NULL */
    struct endpoint endpoint; /* otherwise */
    char *label;              /* "127.0.0.1:3128" or "unix:/run/eclusa.sock"; NULL while closed */
};

/* `text` is "HOST:PORT", or for a proxy "unix:PATH". */
MUST_USE bool listener_open(struct listener *listener, const char *text, enum way way,
                            struct error *error);

/* Also removes a Unix socket's name. Closing twice is harmless. */
void listener_close(struct listener *listener);

/* The option of `serve` that opens this kind. */
const char *way_option(enum way way);
