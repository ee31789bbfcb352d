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
    char *kept_as;            /* its name with the service manager, if that keeps it for us */
    bool is_managers;         /* the manager made it */
};

/* `text` is "HOST:PORT", or for a proxy "unix:PATH". */
MUST_USE bool listener_open(struct listener *listener, const char *text, enum way way,
                            struct error *error);

/* The same. Clients that wait in it through a restart will be served only for the same `owner`. */
MUST_USE bool listener_open_for(struct listener *listener, const char *text, enum way way,
                                const char *owner, struct error *error);

/* For --metrics, which no worker accepts on. */
MUST_USE bool listener_open_metrics(struct listener *listener, const char *text,
                                    struct error *error);

/* Takes, for the proxy, a socket that the service manager made and that nothing has opened. */
MUST_USE bool listener_take_unnamed(struct listener *listener);

/* Once all are open, discards what the manager has kept and is no longer wanted. */
MUST_USE bool listeners_settle(struct error *error);

/* Also removes a Unix socket's name. Closing twice is harmless. */
void listener_close(struct listener *listener);

/* The same as the keeper ends, except that one that the manager keeps stays for the next. */
void listener_leave(struct listener *listener);

/* The option of `serve` that opens this kind. */
const char *way_option(enum way way);
