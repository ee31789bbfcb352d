#include "proxy/keeper/manager.h"
#include "proxy/keeper/state.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

struct keeper keeper = {.policy_fd = -1};

static int signal_fd;
static struct watch signal_watch, lifeline_watch;
static uint64_t first_sync;
static bool begun; /* the sources have had their chance to give the first requests a value */

static void begin_if_settled(void);

static void close_listeners(void)
{
    while (keeper.listener_count)
        listener_leave(&keeper.listeners[--keeper.listener_count]);
    residents_stop_listening();
}

static const char *run_name(void)
{
    return keeper.settings->run ? keeper.settings->run->name : NULL;
}

void keeper_stop(uid_t actor)
{
    bool again = keeper.stopping;
    if (!again)
        auditor_add_admin(
            (struct admin_record){.action = "stop", .actor = actor, .sandbox = run_name()});
    keeper.stopping = true;
    manager_tell_stopping();
    close_listeners();
    crew_stop(again || keeper.settings->run);
    keeper_note_progress();
}

static void announce_listener(const struct listener *listener)
{
    if (listener->way == WAY_PROXY)
        fprintf(stderr, "listening on %s\n", listener->label);
    else if (listener->way != WAY_DNS_DATAGRAMS) /* which has a stream beside it */
        fprintf(stderr, "listening on %s (%s)\n", listener->label, way_option(listener->way));
}

static void on_progress(struct task *task)
{
    (void)task;
    if (keeper.failure.message[0] && !keeper.stopping)
        keeper_stop(getuid());
    begin_if_settled();
    if (begun && !keeper.ready && !keeper.stopping && crew_is_synced(first_sync)) {
        keeper.ready = true;
        for (size_t i = 0; i < keeper.listener_count; i++)
            announce_listener(&keeper.listeners[i]);
        if (watchpost_endpoint())
            fprintf(stderr, "listening on %s (metrics)\n",
                    endpoint_text(*watchpost_endpoint()).text);
        manager_tell_ready();
    }
    admin_wake();

    struct crew_totals totals;
    crew_count(&totals);
    if (keeper.stopping && !totals.workers && alerts_flush())
        loop_stop();
}

void keeper_note_progress(void)
{
    static struct task task = {.run = on_progress};
    task_post(&task);
}

void keeper_forget(void)
{
    residents_forget();
    signer_forget();
    auditor_forget();
}

static void on_signal(struct task *task)
{
    (void)task;
    uid_t sender;
    for (int number; (number = signals_take(signal_fd, &sender));) {
        if (number == SIGCHLD) {
            crew_reap();
            reload_reap();
            errands_reap();
            sources_reap();
            alerts_reap();
            watchpost_reap();
        } else if (number == SIGHUP) {
            reload_on_signal(sender);
        } else {
            keeper_stop(sender);
        }
    }
}

static bool watch_signals(struct error *error)
{
    static struct task task = {.run = on_signal};
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, children would vanish unreported */
    signal(SIGPIPE, SIG_IGN);
    signal_fd = signals_open((const int[]){SIGTERM, SIGINT, SIGHUP, SIGCHLD, 0}, error);
    if (signal_fd < 0)
        return false;
    watch_init(&signal_watch, signal_fd, EV_READ, &task);
    watch_enable(&signal_watch, true);
    return true;
}

static bool open_listener(const char *text, enum way way, struct error *error)
{
    if (keeper.listener_count == LISTENERS_MAX)
        return fail(error, "there can be at most %d listeners", LISTENERS_MAX);
    struct listener *listener = &keeper.listeners[keeper.listener_count];
    if (!listener_open(listener, text, way, error))
        return false;
    keeper.listener_count++;
    return way != WAY_DNS_STREAM || open_listener(listener->label, WAY_DNS_DATAGRAMS, error);
}

static bool open_each(struct strings texts, enum way way, struct error *error)
{
    for (size_t i = 0; i < texts.count; i++)
        if (!open_listener(texts.items[i], way, error))
            return false;
    return true;
}

/* The service manager's sockets that no option names are the proxy's, in place of the default. */
static bool open_unnamed(struct error *error)
{
    size_t before = keeper.listener_count;
    while (keeper.listener_count < LISTENERS_MAX &&
           listener_take_unnamed(&keeper.listeners[keeper.listener_count]))
        keeper.listener_count++;
    return keeper.settings->listeners.count || keeper.listener_count > before ||
           open_listener(DEFAULT_LISTENER, WAY_PROXY, error);
}

static bool open_listeners(struct error *error)
{
    const struct serve_settings *settings = keeper.settings;
    return manager_open(error) && open_each(settings->listeners, WAY_PROXY, error) &&
           open_each(settings->transparent, WAY_TRANSPARENT, error) &&
           open_each(settings->dns, WAY_DNS_STREAM, error) && watchpost_open(error) &&
           open_unnamed(error) && settings->once_listening(settings->context, error);
}

static void on_lifeline(struct task *task)
{
    (void)task;
    watch_enable(&lifeline_watch, false);
    keeper_stop(getuid());
}

/* The command need not wait for the workers: its connections do, in the listeners' queues. */
static void let_run_begin(int lifeline)
{
    static struct task task = {.run = on_lifeline};
    watch_init(&lifeline_watch, lifeline, EV_READ, &task);
    watch_enable(&lifeline_watch, true);
    send(lifeline, "", 1, MSG_NOSIGNAL);
}

static void begin_if_settled(void)
{
    if (begun || keeper.stopping || !sources_are_settled())
        return;
    begun = true;
    first_sync = crew_sync();
    if (keeper.settings->run)
        let_run_begin(keeper.settings->run->lifeline);
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/*
 * The listeners come first, so that a client started just after us waits rather than fails. The
 * admin socket comes before the store is read and the CA read again, so that no change is missed,
 * and after all that needs the home's lock, which a command may hold while it waits for us.
 * Signals are watched only once the keys are open, so that Ctrl-C ends a wait for them.
 */
static bool start(struct error *error)
{
    raise_descriptor_limit();
    confinement_lock_keys();
    const struct run_settings *run = keeper.settings->run;
    if (!upstream_proxy_check(error) || (!run && !open_listeners(error)) ||
        !home_unlock(keeper.home, error) || !loop_open(error) || !watch_signals(error) ||
        !trust_load(error) || !signer_load(error) || !admin_open(error) || !geography_load(error) ||
        !rules_load(error) || !network_load(error) || !auditor_open(error) || !ledger_open(error) ||
        !residents_load(error) || !signer_reload(getuid(), error) || !alerts_open(error) ||
        !watchpost_start(error))
        return false;

    auditor_add_admin((struct admin_record){
        .action = "start",
        .actor = getuid(),
        .sandbox = run_name(),
        .policy = policy_digest(keeper.policy),
    });
    if (!listeners_settle(error) || !watcher_start(error) || !crew_start(error))
        return false;
    begin_if_settled();
    return true;
}

bool keeper_run(struct home *home, struct serve_settings *settings, struct error *error)
{
    settings->worker.for_run = settings->run != NULL;
    settings->worker.slots = settings->run ? 1 : SANDBOXES_MAX;
    settings->worker.answers_dns = settings->run || settings->dns.count;
    keeper.home = home;
    keeper.settings = settings;
    keeper.started = clock_wall();

    bool started = start(error);
    if (started)
        loop_run();
    close_listeners();
    admin_close();
    reload_stop();
    watchpost_close();
    alerts_close();
    rules_forget_secrets();
    ledger_close();
    residents_forget();
    summary_print();
    if (!started || !auditor_close(error))
        return false;
    *error = keeper.failure;
    return !error->message[0];
}
