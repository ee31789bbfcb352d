/*
 * Connections to origins, and the pool of idle ones. A connection is reused only for the same
 * sandbox, scheme, host, port and address. Trust needs no place in that key: it follows from the
 * host, and is fixed for the life of the process.
 */
#pragma once

#include "common/host.h"
#include "proxy/http/http1.h"

#define POOL_SIZE_MAX 1024

/* Of a sandbox's closed connections whose origins are this slow to take their last bytes. */
#define PARTING_TIME SECOND
#define SLOW_PARTINGS_MAX 8
#define POOL_IDLE_TIME MINUTE

struct route {
    uint64_t tenant; /* its serial number */
    enum scheme scheme;
    const struct authority *to;
    struct address address;
};

struct upstream;

void upstreams_open(void);

/* Takes over a connected socket. For HTTPS, starts verifying it. NULL is failure. */
struct upstream *upstream_new(const struct route *route, int fd, struct task *owner);

/*
 * An idle connection on that route, or NULL. The origin may have closed it an instant ago; with
 * `make_sure`, for a request that could not be sent again, the kernel is asked first.
 */
struct upstream *upstream_reuse(const struct route *route, bool make_sure, struct task *owner);

/* False while TLS is being set up. If that fails, `*failure` says why. */
bool upstream_is_ready(const struct upstream *upstream, const char **failure);

struct stream *upstream_stream(struct upstream *upstream);

/* Pools the connection if its exchange left it clean, and closes it otherwise. */
void upstream_release(struct upstream *upstream);

void upstreams_close_idle(void);
void upstreams_close_idle_of(uint64_t tenant);
