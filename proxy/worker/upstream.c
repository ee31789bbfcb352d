#include "proxy/worker/upstream.h"

#include "proxy/http/http2.h"
#include "proxy/net/tls.h"
#include "proxy/worker/heap.h"
#include "proxy/worker/worker.h"

/* A route as bytes that can be compared: the name is cut at its length. */
struct __attribute__((packed)) route_key {
    uint64_t tenant;
    struct address address;
    uint16_t port;
    uint8_t scheme, version;
    char name[HOST_LENGTH_MAX];
};

struct upstream {
    struct http1 http1;
    struct route_key key;
    size_t key_length;

    /* If it speaks HTTP/2. `http1` then only holds the connection. */
    struct http2 *http2;
    size_t users;
    struct table_entry vacancy; /* has a key while it is among those with room */
    LIST_ENTRY(upstream) of_sessions;

    /* While it is idle or parting. */
    struct table_entry entry;
    struct task watcher;
    int64_t idle_since;

    /* While it sends its last bytes. */
    struct connection *parting;
    TAILQ_ENTRY(upstream) of_parting;
};

static struct table pool, vacancies;
static LIST_HEAD(, upstream) sessions;
static struct timer sweep_timer;
static TAILQ_HEAD(, upstream) partings = TAILQ_HEAD_INITIALIZER(partings);

static struct slice make_key(const struct route *route, struct route_key *key)
{
    key->tenant = route->tenant;
    key->address = route->address;
    key->port = route->to->port;
    key->scheme = (uint8_t)route->scheme;
    key->version = (uint8_t)route->version;
    memcpy(key->name, route->to->host.name, route->to->host.length);
    return (struct slice){(const char *)key,
                          offsetof(struct route_key, name) + route->to->host.length};
}

static struct upstream *upstream_at(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct upstream, entry) : NULL;
}

static struct slice key_of(const struct upstream *upstream)
{
    return (struct slice){(const char *)&upstream->key, upstream->key_length};
}

static void set_vacant(struct upstream *upstream, bool vacant)
{
    if (vacant && !upstream->vacancy.key.data)
        table_insert(&vacancies, &upstream->vacancy, key_of(upstream));
    if (!vacant && upstream->vacancy.key.data) {
        table_remove(&vacancies, &upstream->vacancy);
        upstream->vacancy.key.data = NULL;
    }
}

static void leave_pool(struct upstream *upstream)
{
    table_remove(&pool, &upstream->entry);
    if (!upstream->http2)
        task_cancel(&upstream->watcher);
}

static void on_parted(struct task *task)
{
    struct upstream *upstream = CONTAINER_OF(task, struct upstream, watcher);
    TAILQ_REMOVE(&partings, upstream, of_parting);
    free(upstream);
}

/* Of a sandbox's that began before `before`, cuts all but the `kept` newest. */
static void cut_partings(uint64_t tenant, int64_t before, size_t kept)
{
    struct upstream *upstream;
    size_t seen = 0;
    TAILQ_FOREACH(upstream, &partings, of_parting)
        if (upstream->key.tenant == tenant && upstream->parting && upstream->idle_since < before &&
            ++seen > kept)
            connection_close(upstream->parting, CLOSE_AT_ONCE);
}

/* Its streams have said whether they were whole, so the connection can always end cleanly. */
static void end_session(struct upstream *upstream)
{
    http2_take_leave(upstream->http2);
    http2_free(TAKE(upstream->http2));
    set_vacant(upstream, false);
    LIST_REMOVE(upstream, of_sessions);
    task_cancel(&upstream->watcher);
    upstream->http1.sending = upstream->http1.receiving = PHASE_DONE;
}

/* Its client may have gone, and no limit then counts it, so only a few may stay for long. */
static void close_upstream(struct upstream *upstream)
{
    heap_note_closing();
    if (upstream->http2)
        end_session(upstream);
    if (!connection_is_sending(upstream->http1.connection)) {
        http1_close(&upstream->http1);
        free(upstream);
        return;
    }
    upstream->idle_since = clock_steady();
    upstream->watcher.run = on_parted;
    upstream->parting = upstream->http1.connection;
    cut_partings(upstream->key.tenant, upstream->idle_since - PARTING_TIME, SLOW_PARTINGS_MAX);
    TAILQ_INSERT_HEAD(&partings, upstream, of_parting);
    connection_follow(&upstream->parting, &upstream->watcher);
    http1_close(&upstream->http1);
}

static void close_idle(struct upstream *upstream)
{
    leave_pool(upstream);
    close_upstream(upstream);
}

/* Bytes that nobody asked for would be taken for the reply to the next request. */
static bool is_clean(const struct upstream *upstream)
{
    const struct connection *connection = upstream->http1.connection;
    return http1_can_continue(&upstream->http1) && connection->inflow == INFLOW_OPEN &&
           !buffer_length(&connection->input);
}

static void on_idle_news(struct task *task)
{
    struct upstream *upstream = CONTAINER_OF(task, struct upstream, watcher);
    if (!is_clean(upstream))
        close_idle(upstream);
}

static void on_session_news(struct task *task)
{
    struct upstream *upstream = CONTAINER_OF(task, struct upstream, watcher);
    if (!upstream->users && http2_is_over(upstream->http2))
        close_idle(upstream);
    else
        set_vacant(upstream, http2_has_room(upstream->http2));
}

static void start_session(struct upstream *upstream)
{
    upstream->watcher.run = on_session_news;
    upstream->http2 = http2_new(upstream->http1.connection, PEER_ORIGIN, &upstream->watcher);
    upstream->users = 1;
    LIST_INSERT_HEAD(&sessions, upstream, of_sessions);
    set_vacant(upstream, true);
}

static void sweep(struct task *task)
{
    (void)task;
    struct upstream *oldest;
    while ((oldest = upstream_at(table_oldest(&pool))) &&
           clock_steady() >= oldest->idle_since + POOL_IDLE_TIME)
        close_idle(oldest);
    timer_set(&sweep_timer, oldest ? oldest->idle_since + POOL_IDLE_TIME : NEVER);
}

void upstreams_open(void)
{
    static struct task sweep_task = {.run = sweep};
    timer_init(&sweep_timer, &sweep_task);
}

struct upstream *upstream_new(const struct route *route, struct connection *connection)
{
    struct upstream *upstream = allocate(sizeof *upstream);
    upstream->key_length = make_key(route, &upstream->key).length;
    upstream->watcher.run = on_idle_news;
    http1_start(&upstream->http1, connection, PEER_ORIGIN);

    if (route->scheme == SCHEME_TCP)
        http1_become_tunnel(&upstream->http1);
    if (route->scheme == SCHEME_HTTPS) {
        SSL *tls = tls_connecting(&route->to->host);
        if (!tls) {
            close_upstream(upstream);
            return NULL;
        }
        if (route->version == VERSION_EITHER)
            tls_offer_http2(tls);
        connection_start_tls(connection, tls);
    }
    return upstream;
}

static struct upstream *join_session(struct slice wanted, bool make_sure)
{
    for (struct table_entry *entry; (entry = table_find(&vacancies, wanted));) {
        struct upstream *upstream = CONTAINER_OF(entry, struct upstream, vacancy);
        if (!http2_has_room(upstream->http2)) {
            set_vacant(upstream, false);
            continue;
        }
        if (!upstream->users && make_sure && connection_has_ended(upstream->http1.connection)) {
            close_idle(upstream);
            continue;
        }
        if (!upstream->users++)
            leave_pool(upstream);
        return upstream;
    }
    return NULL;
}

struct upstream *upstream_reuse(const struct route *route, bool make_sure)
{
    struct route_key key;
    struct slice wanted = make_key(route, &key);
    for (struct upstream *upstream; (upstream = upstream_at(table_find(&pool, wanted)));) {
        struct connection *connection = upstream->http1.connection;
        leave_pool(upstream);
        if (is_clean(upstream) && connection_is_quiet(connection, make_sure)) {
            http1_start(&upstream->http1, connection, PEER_ORIGIN);
            return upstream;
        }
        close_upstream(upstream);
    }
    return join_session(wanted, make_sure);
}

bool upstream_is_ready(struct upstream *upstream, const char **failure)
{
    const struct connection *connection = upstream->http1.connection;
    *failure = NULL;
    if (connection->handshaking) {
        *failure = connection->inflow != INFLOW_OPEN ? connection_failure(connection) : NULL;
        return false;
    }
    if (upstream->key.version == VERSION_2 ||
        (upstream->key.scheme == SCHEME_HTTPS && tls_chose_http2(connection->tls)))
        start_session(upstream);
    return true;
}

bool upstream_is_multiplexed(const struct upstream *upstream)
{
    return upstream->http2 != NULL;
}

struct stream *upstream_stream(struct upstream *upstream, struct task *owner)
{
    struct stream *stream = upstream->http2 ? http2_open(upstream->http2) : &upstream->http1.stream;
    stream_watch(stream, owner);
    return stream;
}

/* A session is found by its vacancy, and is in the pool only to be closed in its turn. */
static void enter_pool(struct upstream *upstream)
{
    if (pool.count == POOL_SIZE_MAX)
        close_idle(upstream_at(table_oldest(&pool)));
    upstream->idle_since = clock_steady();
    table_insert(&pool, &upstream->entry,
                 upstream->http2 ? SLICE_OF_BYTES(upstream->idle_since) : key_of(upstream));
    if (!timer_is_set(&sweep_timer))
        timer_set_in(&sweep_timer, POOL_IDLE_TIME);
}

void upstream_release(struct upstream *upstream, struct stream *stream)
{
    if (!upstream)
        return;
    if (upstream->http2) {
        if (stream)
            http2_release(stream);
        if (worker.draining)
            http2_retire(upstream->http2);
        if (!--upstream->users)
            enter_pool(upstream);
        task_post(&upstream->watcher);
    } else if (is_clean(upstream) && !worker.draining) {
        stream_watch(&upstream->http1.stream, &upstream->watcher);
        enter_pool(upstream);
    } else {
        close_upstream(upstream);
    }
}

void upstreams_close_idle(void)
{
    while (pool.count)
        close_idle(upstream_at(table_oldest(&pool)));
}

void upstreams_close_idle_of(uint64_t tenant)
{
    struct upstream *session;
    LIST_FOREACH(session, &sessions, of_sessions)
        if (session->key.tenant == tenant)
            http2_retire(session->http2);
    cut_partings(tenant, NEVER, 0);
    for (struct upstream *upstream = upstream_at(table_oldest(&pool)), *next; upstream;
         upstream = next) {
        next = upstream_at(table_newer(&upstream->entry));
        if (upstream->key.tenant == tenant)
            close_idle(upstream);
    }
}
