#include "proxy/worker/caller.h"

#include "proxy/net/socket.h"
#include "proxy/worker/acceptor.h"
#include "proxy/worker/worker.h"

static TAILQ_HEAD(, caller) strangers = TAILQ_HEAD_INITIALIZER(strangers);
static size_t seats_taken;

/*
 * A sandbox may hold no more seats than are still free. One alone can have half of them, and there
 * is always room for the next. A seat may need three descriptors, while it dials, and
 * acceptor.c keeps a quarter back.
 */
static bool has_its_share(const struct tenant *tenant)
{
    size_t descriptors = descriptor_limit() - SMALLER(acceptor_count(), descriptor_limit());
    return tenant_count() > 1 && tenant->seats + seats_taken >= descriptors / 4;
}

enum reason caller_seat(struct caller *caller, struct shortfall *shortfall)
{
    struct tenant *tenant = caller->tenant;
    if (caller->seated)
        return REASON_NONE;
    if (has_its_share(tenant))
        return REASON_OVERLOADED;
    if (!account_connect(tenant->account, tenant_limits(tenant), worker.number,
                         worker.settings.count, shortfall))
        return REASON_RATE_LIMITED;
    TAILQ_REMOVE(&strangers, caller, of_strangers);
    caller->seated = true;
    tenant->seats++;
    seats_taken++;
    return REASON_NONE;
}

bool seat_take_extra(struct tenant *tenant)
{
    if (has_its_share(tenant))
        return false;
    tenant->seats++;
    seats_taken++;
    return true;
}

void seat_return_extra(struct tenant *tenant)
{
    tenant->seats--;
    seats_taken--;
}

static void leave_tenant(struct caller *caller)
{
    if (caller->seated) {
        account_disconnect(caller->tenant->account, worker.number);
        TAILQ_INSERT_TAIL(&strangers, caller, of_strangers);
        caller->seated = false;
        caller->tenant->seats--;
        seats_taken--;
    }
    if (caller->tenant)
        LIST_REMOVE(caller, of_tenant);
    tenant_release(TAKE(caller->tenant));
}

void caller_join(struct caller *caller, struct tenant *tenant)
{
    if (caller->tenant == tenant)
        return;
    leave_tenant(caller);
    caller->tenant = tenant_retain(tenant);
    LIST_INSERT_HEAD(&tenant->callers, caller, of_tenant);

    /* If there is none, its first request asks again, and is told why. */
    caller_seat(caller, &(struct shortfall){0});
}

void caller_arrive(struct caller *caller, const struct sockaddr *name, struct tenant *owner,
                   struct task *task)
{
    caller->task = task;
    peer_describe(&caller->peer, name, owner);
    TAILQ_INSERT_TAIL(&strangers, caller, of_strangers);
    if (caller->peer.claimant)
        caller_join(caller, caller->peer.claimant);
}

void caller_leave(struct caller *caller)
{
    leave_tenant(caller);
    TAILQ_REMOVE(&strangers, caller, of_strangers);
    peer_forget(&caller->peer);
}

struct caller *callers_choose_stranger(void)
{
    struct caller *caller = tenant_count() > 1 ? TAILQ_FIRST(&strangers) : NULL;
    while (caller && !LIST_EMPTY(&caller->exchanges))
        caller = TAILQ_NEXT(caller, of_strangers);
    return caller;
}
