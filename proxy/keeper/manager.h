/*
 * The service manager, if there is one: systemd, or whatever else speaks its two protocols. It
 * hears how the keeper is doing (NOTIFY_SOCKET), and gives it sockets (LISTEN_FDS). Some of those
 * it has made. The others it has kept, under a name, for an earlier keeper, so that clients wait
 * through a restart and are not refused. With no manager, all of this does nothing.
 */
#pragma once

#include "common/address.h"

struct given_socket {
    int fd;                   /* non-blocking; -1 once it has been taken */
    char *name;               /* NULL if the manager made it */
    bool is_stream;           /* else it is for datagrams */
    char *path;               /* of a Unix socket, or NULL */
    struct endpoint endpoint; /* otherwise */
};

/* Takes the manager's variables out of the environment, and checks its sockets. */
MUST_USE bool manager_open(struct error *error);

/* The next one that has not been taken, after `previous` or from the start; NULL after the last. */
struct given_socket *manager_next_socket(struct given_socket *previous);

/* Has it keep a socket. Returns the name, which depends only on `purpose`, or NULL. */
char *manager_keep(int fd, const char *purpose);
char *manager_name_for(const char *purpose);

/* Makes a kept socket refuse connections from now on. The caller still closes it. */
void manager_discard(int fd, const char *name);

void manager_tell_ready(void);
void manager_tell_reloading(void);
void manager_tell_stopping(void);
