#include "proxy/worker/scout.h"

static struct table ahead;
static uint64_t http1_origins[1024];

static uint64_t *memory_of(const struct scout *scout)
{
    return &http1_origins[scout->origin % COUNT_OF(http1_origins)];
}

bool scout_set_out(struct scout *scout, const struct route *route, struct task *task)
{
    scout->origin = hash_slice(host_name(&route->to->host), route->tenant << 16 | route->to->port);
    if (route->version == VERSION_1 || *memory_of(scout) == scout->origin)
        return true;

    struct table_entry *first = table_find(&ahead, SLICE_OF_BYTES(scout->origin));
    scout->state = first ? SCOUT_WAITING : SCOUT_AHEAD;
    scout->task = task;
    scout->rounds++;
    scout->found_http2 = false;
    if (first)
        LIST_INSERT_HEAD(&CONTAINER_OF(first, struct scout, entry)->followers, scout, link);
    else
        table_insert(&ahead, &scout->entry, SLICE_OF_BYTES(scout->origin));
    return !first;
}

void scout_report_http1(const struct scout *scout)
{
    if (scout->state == SCOUT_AHEAD)
        *memory_of(scout) = scout->origin;
}

void scout_report_http2(const struct scout *scout)
{
    struct scout *follower;
    LIST_FOREACH(follower, &scout->followers, link)
        follower->found_http2 = true;
}

bool scout_may_wait_again(const struct scout *scout)
{
    return scout->found_http2 && scout->rounds < SCOUT_ROUNDS_MAX;
}

void scout_end(struct scout *scout)
{
    if (scout->state == SCOUT_WAITING)
        LIST_REMOVE(scout, link);
    if (scout->state == SCOUT_AHEAD)
        table_remove(&ahead, &scout->entry);
    scout->state = SCOUT_IDLE;
    for (struct scout *follower; (follower = LIST_FIRST(&scout->followers));) {
        task_post(follower->task);
        scout_end(follower);
    }
}
