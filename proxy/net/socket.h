/* Making sockets. All are closed on exec. Each function returns -1 and sets errno on failure. */
#pragma once

#include "common/address.h"

#define UNIX_PREFIX "unix:"

/* Reads "IP:PORT" or "localhost:PORT", for listening on. */
MUST_USE bool socket_parse_endpoint(struct slice text, struct endpoint *endpoint,
                                    struct error *error);

/* Non-blocking. Port 0 picks one, which is written back. */
MUST_USE int socket_listen(struct endpoint *endpoint);

/* The same for UDP. Each datagram comes with the address that it was sent to. */
MUST_USE int socket_bind_datagrams(struct endpoint endpoint);

/* Gives a TCP or UDP socket that another process made the options that those two set. */
MUST_USE bool socket_adopt(int fd, int family, bool is_stream);

/* Where the client of an accepted socket meant to connect, before any NAT on this machine. */
MUST_USE bool socket_destination(int fd, struct endpoint *endpoint);

/* Non-blocking. It replaces a socket that nobody listens on any more, and nothing else. */
MUST_USE int socket_listen_unix(const char *path);

/* How many descriptors this process may have, as of the first call. */
size_t descriptor_limit(void);

/* Starts connecting. Once the socket is writable, `socket_error` gives the outcome. */
MUST_USE int socket_connect(struct endpoint endpoint);
int socket_error(int fd);

/* Whether an errno is about this process, and says nothing of the peer. */
bool socket_lacked_resources(int cause);

/* Connects at once or fails. The socket is non-blocking. */
MUST_USE int socket_connect_unix(const char *path);

/*
 * As send(2) and recv(2) on a Unix socket, with one descriptor or -1. If `passed` is NULL, or there
 * is no room for one, a descriptor that comes is an error.
 */
ssize_t socket_send_with(int fd, struct slice bytes, int passed);
ssize_t socket_receive_with(int fd, void *out, size_t size, int *passed);

/*
 * Our TCP sockets start out set to reset, so that the peers of a process that dies cannot take a
 * cut stream for a whole one. A clean close has to be asked for.
 */
bool socket_reset_on_close(int fd, bool reset);
