#include "proxy/worker/worker.h"

#include "certs/roots.h"
#include "common/locked.h"
#include "common/wire.h"
#include "policy/geo_db.h"
#include "proxy/net/resolver.h"
#include "proxy/net/tls.h"
#include "proxy/worker/acceptor.h"
#include "proxy/worker/approval.h"
#include "proxy/worker/client.h"
#include "proxy/worker/confine.h"
#include "proxy/worker/heap.h"
#include "proxy/worker/leaves.h"
#include "proxy/worker/record.h"
#include "proxy/worker/stand_in.h"
#include "proxy/worker/upstream.h"
#include "proxy/worker/witness.h"
#include "secrets/mask.h"

#include <signal.h>
#include <sys/stat.h>

#define DRAIN_POLL 10
#define LAST_RECORDS_TIME (2 * SECOND)

/* After a SIGTERM of our own, unless the keeper has had one too. No successor starts until we end.
 */
#define LONE_DRAIN_TIME SECOND

/* Expiry is by the wall clock, which can jump while a timer waits. */
#define EXPIRY_POLL (10 * SECOND)

struct worker worker;

static int exit_status;
static int signal_fd;
static struct watch signal_watch;
static struct timer expiry_timer, drain_timer;
static int64_t drain_deadline;
static bool cut; /* the drain's time is up */
static struct geo_dbs geo_dbs, next_geo_dbs;

/* All are judged at each poll: the clock may have gone back, let one in, and come forward again. */
static void on_expiry(struct task *task)
{
    (void)task;
    int64_t now = clock_wall(), next = policy_next_expiry(worker.policy, now);
    exchanges_reconsider();
    /* A rule that has expired comes back if the clock does, and must then expire again. */
    if (policy_next_expiry(worker.policy, INT64_MIN) != NEVER)
        timer_set_in(&expiry_timer, SMALLER(next, now + EXPIRY_POLL) - now);
}

static void on_drain(struct task *task)
{
    (void)task;
    bool overdue = clock_steady() >= drain_deadline;
    bool quiet = cut || (worker.counters->connections == 0 && connections_closing() == 0);
    timer_set_in(&drain_timer, DRAIN_POLL);
    if (quiet) {
        witness_flush();
        records_flush();
        if (!channel_backlog(&worker.keeper) || overdue)
            loop_stop();
    } else if (overdue) {
        exchanges_cut_all();
        cut = true;
        drain_deadline = clock_steady() + LAST_RECORDS_TIME;
    }
}

static void drain(int64_t time)
{
    if (!cut)
        drain_deadline = clock_steady() + time;
    worker.draining = true;
    acceptors_close();
    upstreams_close_idle();
    clients_drain(time);
    approvals_wake();
    timer_set_in(&drain_timer, 0);
}

static bool take_slots(struct slots *slots, size_t size, size_t count, struct error *error)
{
    return slots_map(slots, channel_take_descriptor(&worker.keeper), size, count, error);
}

/*
 * OpenSSL reads its configuration, and c-ares its seed, when they start. Each would do without, in
 * silence, if it could not.
 */
static bool open_files_and_confine(struct error *error)
{
    if (!OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG, NULL))
        return fail(error, "cannot start OpenSSL");
    roots_open();
    return resolver_open(worker.settings.timeouts.dns, error) && confine(error);
}

/* They come before any secret or listener. */
static bool take_settings(struct cursor *body, struct error *error)
{
    const struct worker_settings *settings = &worker.settings;
    cursor_copy(body, &worker.settings, sizeof worker.settings);
    worker.number = (size_t)cursor_number(body, 4);
    buffer_add(&worker.policy_option, cursor_take(body));

    if (!take_slots(&worker.crew, sizeof(struct counters), settings->count, error) ||
        !take_slots(&worker.accounts, account_size(settings->count), settings->slots, error) ||
        (settings->answers_dns &&
         !take_slots(&worker.stand_ins, sizeof(struct stand_ins), settings->slots, error)))
        return false;
    worker.counters = slots_at(&worker.crew, worker.number);
    connections_set_patience(settings->timeouts.idle);
    return open_files_and_confine(error);
}

static void close_connections(struct tenant *tenant)
{
    exchanges_dismiss(tenant);
    upstreams_close_idle_of(tenant->serial);
}

static bool take_sandbox(struct cursor *body, struct error *error)
{
    struct tenancy tenancy;
    cursor_copy(body, &tenancy, sizeof tenancy);
    struct sandbox *sandbox = sandbox_import(body->rest);
    if (!sandbox)
        return fail(error, "cannot read a sandbox");

    struct tenant *tenant = tenant_named(slice_of(sandbox->name));
    if (!tenant) {
        tenant_add(sandbox, tenancy);
        return true;
    }
    exchanges_withdraw_secrets(tenant, &sandbox->secrets);
    tenant_change(tenant, sandbox, tenancy);
    if (tenancy.paused)
        close_connections(tenant);
    return true;
}

static bool take_secret(struct slice record, struct error *error)
{
    CLEANUP(secrets_clear) struct secrets arrived = {0};
    if (!secrets_import(&arrived, record))
        return fail(error, "cannot read a secret");
    const struct secret *fresh = secrets_next(&arrived, NULL);
    exchanges_replace_secret(secrets_find(&worker.secrets, fresh->name), fresh);
    secrets_copy(&worker.secrets, fresh);
    return true;
}

static void drop_sandbox(struct slice name)
{
    struct tenant *tenant = tenant_retain(tenant_named(name));
    if (!tenant)
        return;
    tenant_remove(tenant);
    acceptors_close_own(tenant);
    close_connections(tenant);
    tenant_release(tenant);
}

static bool take_listener(struct cursor *body, struct error *error)
{
    CLEANUP(descriptor_close) int fd = channel_take_descriptor(&worker.keeper);
    enum way way = (enum way)cursor_number(body, 1);
    struct tenant *owner = tenant_named(body->rest);
    if (body->rest.length && !owner)
        return fail(error, "a listener has no sandbox");
    if (!worker.draining)
        acceptor_add(descriptor_take(&fd), way, owner);
    return true;
}

static bool take_machine(struct cursor *body, struct error *error)
{
    machine_free(&worker.machine);
    buffer_add(&worker.machine.addresses, cursor_take(body));
    buffer_add(&worker.machine.listeners, cursor_take(body));
    struct slice resolvers = cursor_take(body);

    resolver_forget_hosts();
    while (cursor_has_more(body)) {
        struct slice name = cursor_take(body);
        struct address address;
        cursor_copy(body, &address, sizeof address);
        resolver_add_host(name, address);
    }
    return resolver_set_servers(resolvers, error);
}

static bool take_geo_db(struct error *error)
{
    CLEANUP(descriptor_close) int fd = channel_take_descriptor(&worker.keeper);
    return geo_dbs_add(&next_geo_dbs, fd, error) || fail_within(error, "a geo database");
}

static void switch_geo_dbs(void)
{
    static const struct atlas atlas = {.dbs = &geo_dbs};
    geo_dbs_close(&geo_dbs);
    geo_dbs = next_geo_dbs;
    next_geo_dbs.count = 0;
    worker.atlas = geo_dbs.count ? &atlas : NULL;
}

static bool take_policy(struct error *error)
{
    CLEANUP(descriptor_close) int fd = channel_take_descriptor(&worker.keeper);
    struct policy *policy = policy_map(fd, error);
    if (!policy)
        return false;
    policy_release(worker.policy);
    worker.policy = policy;
    worker.policies++;
    switch_geo_dbs();
    on_expiry(NULL);
    return true;
}

bool worker_obey(const struct message *message, struct error *error)
{
    struct cursor body = {message->body, false};
    struct slice name;
    if (message->type != TELL_LEAF && message->type != TELL_SYNC)
        mask_forget_latest(); /* a secret may be about to go */
    switch ((enum to_worker)message->type) {
    case TELL_SETTINGS:
        return take_settings(&body, error);
    case TELL_LEAF_KEY:
        return leaves_set_key(message->body) || fail(error, "cannot read the leaves' key");
    case TELL_CHAIN:
        return leaves_set_chain(message->body) || fail(error, "cannot read the CA's chain");
    case TELL_ROOTS:
        name = cursor_take(&body);
        return tls_trust(name, cursor_take(&body), error);
    case TELL_MACHINE:
        return take_machine(&body, error);
    case TELL_SANDBOX:
        return take_sandbox(&body, error);
    case TELL_SANDBOX_GONE:
        drop_sandbox(message->body);
        return true;
    case TELL_SECRET:
        return take_secret(message->body, error);
    case TELL_SECRET_GONE:
        secrets_remove(&worker.secrets, message->body);
        exchanges_reconsider();
        return true;
    case TELL_PARENT_LOGIN:
        buffer_free(&worker.parent_login);
        worker.parent_login.secret = true;
        buffer_add(&worker.parent_login, message->body);
        return true;
    case TELL_GEO_DB:
        return take_geo_db(error);
    case TELL_POLICY:
        return take_policy(error);
    case TELL_LISTENER:
        return take_listener(&body, error);
    case TELL_LEAF:
        name = cursor_take(&body);
        leaves_deliver(name, cursor_take(&body));
        return true;
    case TELL_ANSWER:
        approvals_take_answer(message->body);
        return true;
    case TELL_WITHDRAWAL:
        approvals_take_withdrawal(message->body);
        return true;
    case TELL_AUDIT_STATE:
        records_set_writable(cursor_number(&body, 1));
        return true;
    case TELL_SYNC:
        worker.counters->short_of_locked_memory = !locked_is_whole();
        channel_send(&worker.keeper, REPORT_SYNCED, message->body);
        return true;
    case TELL_DRAIN:
    case TELL_STOP:
        drain(message->type == TELL_DRAIN ? worker.settings.timeouts.drain : 0);
        return true;
    }
    return fail(error, "unknown message %u", message->type);
}

static void flush_and_stop(struct task *task)
{
    (void)task;
    records_flush();
    loop_stop();
}

/* A worker that cannot be told things, or cannot record them, must not serve. */
static void on_keeper(struct task *task)
{
    static struct task last_words = {.run = flush_and_stop};
    (void)task;
    struct message message;
    struct error error;
    while (!exit_status && channel_receive(&worker.keeper, &message)) {
        if (!worker_obey(&message, &error)) {
            report("worker: %s", error.message);
            exit_status = 2;
        }
    }
    if (worker.keeper.broken)
        exit_status = 2;
    if (exit_status) {
        acceptors_close();
        exchanges_cut_all();
        task_post(&last_words);
    }
}

/* A terminal or a service manager signals every process at once. Only SIGTERM is meant for us. */
static void on_signal(struct task *task)
{
    (void)task;
    uid_t sender;
    for (int number; (number = signals_take(signal_fd, &sender));) {
        if (number == SIGTERM && !worker.counters)
            loop_stop();
        else if (number == SIGTERM && !worker.draining)
            drain(LONE_DRAIN_TIME);
    }
}

int worker_main(void)
{
    static struct task keeper_task = {.run = on_keeper}, signal_task = {.run = on_signal},
                       expiry_task = {.run = on_expiry}, drain_task = {.run = on_drain};
    struct error error;
    struct stat status;
    if (fstat(WORKER_CHANNEL_FD, &status) != 0 || !S_ISSOCK(status.st_mode)) {
        report("only `eclusa serve` starts a worker");
        return 2;
    }
    heap_tune();
    signal(SIGPIPE, SIG_IGN); /* splice has no MSG_NOSIGNAL */
    signal_fd = signals_open((const int[]){SIGTERM, SIGINT, SIGHUP, 0}, &error);
    if (signal_fd < 0 || !loop_open(&error)) {
        report("worker: %s", error.message);
        return 2;
    }

    heap_open();
    watch_init(&signal_watch, signal_fd, EV_READ, &signal_task);
    watch_enable(&signal_watch, true);
    timer_init(&expiry_timer, &expiry_task);
    timer_init(&drain_timer, &drain_task);
    records_open();
    upstreams_open();
    channel_open(&worker.keeper, WORKER_CHANNEL_FD, true, &keeper_task);
    loop_run();
    return exit_status;
}
