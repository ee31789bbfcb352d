/*
 * Connections to origins, and the pool of idle ones. A connection is reused only for the same
 * sandbox, scheme, host, port and address. Trust needs no place in that key: it follows from the
 * host, and is fixed for the life of the process. One that speaks HTTP/2 serves many exchanges at
 * once.
 */
#pragma once

#include "common/host.h"
#include "proxy/http/http1.h"

#define POOL_SIZE_MAX 1024

/* Of a sandbox's closed connections whose origins are this slow to take their last bytes. */
#define PARTING_TIME SECOND
#define SLOW_PARTINGS_MAX 8
#define POOL_IDLE_TIME MINUTE

enum version {
    VERSION_EITHER, /* the origin chooses, under TLS */
    VERSION_1,
    VERSION_2, /* in the clear, for a client that knew the origin to speak it */
};

struct route {
    uint64_t tenant; /* its serial number */
    enum scheme scheme;
    const struct authority *to;
    struct address address;
    enum version version;
};

struct upstream;

void upstreams_open(void);

/* Takes over a connection to the origin. For HTTPS, starts verifying it. NULL is failure. */
struct upstream *upstream_new(const struct route *route, struct connection *connection);

/*
 * A connection on that route that can take a request, or NULL. The origin may have closed it an
 * instant ago; with `make_sure`, for a request that could not be sent again, the kernel is asked
 * first.
 */
struct upstream *upstream_reuse(const struct route *route, bool make_sure);

/* False while TLS is being set up. If that fails, `*failure` says why. */
bool upstream_is_ready(struct upstream *upstream, const char **failure);
bool upstream_is_multiplexed(const struct upstream *upstream);

/* The stream for one exchange, which posts `owner`. */
struct stream *upstream_stream(struct upstream *upstream, struct task *owner);

/* `stream` is NULL if none was taken. The connection is kept if it is fit for more, and else
 * closed. */
void upstream_release(struct upstream *upstream, struct stream *stream);

void upstreams_close_idle(void);
/* Also keeps its other connections from being used again. */
void upstreams_close_idle_of(uint64_t tenant);
