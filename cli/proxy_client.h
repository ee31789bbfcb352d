/* The sandbox's side of a proxy, for the commands that run inside one. All of it waits. */
#pragma once

#include "common/head.h"
#include "common/host.h"

struct proxy {
    const char *unix_path; /* or NULL */
    struct authority authority;
    struct buffer authorization; /* the header's value, or empty */
    struct buffer label;         /* without the password */
};

#define PROXY_OPTION(target)                                                                    \
    {                                                                                           \
        "proxy", "URL|unix:PATH", "the proxy (default: https_proxy and its like)", take_string, \
            target                                                                              \
    }

/* `given` may be NULL, for the environment's. Free the proxy in any case. */
MUST_USE bool proxy_find(struct proxy *proxy, const char *given, struct error *error);
void proxy_free(struct proxy *proxy);

/* Gives up on a step of the connection, and on each read or write after it, at `patience`. */
MUST_USE int tcp_open(const struct authority *to, int64_t patience, struct error *error);

/* Sends CONNECT, and returns the socket with nothing read past the reply's head. -1 is failure. */
MUST_USE int proxy_connect(const struct proxy *proxy, const struct authority *to, int64_t patience,
                           struct head **reply, struct error *error);

/* Reads one head, a byte at a time, with `next`. NULL if none comes. */
struct head *reply_read(bool (*next)(void *source, char *byte), void *source);
bool socket_next_byte(void *fd, char *byte);

/* The code of a refusal that eclusa made, or an empty slice for any other reply. */
struct slice reply_refusal(const struct head *reply);
