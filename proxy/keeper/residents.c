/* Keeps the workers' sandboxes the same as the registry's, one change at a time. */
#include "proxy/keeper/approvals.h"
#include "proxy/keeper/state.h"

#include <unistd.h>

#define LISTEN_RETRY (2 * SECOND)
#define LOCK_RETRY 100
#define TROUBLES_SHOWN_MAX 10

/* Expiry is by the wall clock, which can jump while a timer waits. */
#define EXPIRY_POLL (10 * SECOND)

/* A name in the registry. It is served while it has a sandbox. */
struct resident {
    struct table_entry entry;
    char name[IDENTIFIER_MAX + 1];
    struct sandbox *sandbox;
    struct lease lease;
    struct listener listener;

    bool expired;  /* and its file has yet to be removed */
    char *trouble; /* why it is not served, or has no listener */
    bool stranded; /* it is served, and the policy lacks its profile */
    LIST_ENTRY(resident) of_troubled, of_stranded;
    struct task task;
    struct timer timer;
};

static struct table residents;
static LIST_HEAD(, resident) troubled, stranded;
static int64_t halt;

static struct resident *resident_at(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct resident, entry) : NULL;
}

static struct resident *find(const char *name)
{
    return resident_at(table_find(&residents, slice_of(name)));
}

#define RESIDENTS_FOREACH(resident)                                                   \
    for (struct resident *resident = resident_at(table_oldest(&residents)); resident; \
         resident = resident_at(table_newer(&resident->entry)))

static void set_trouble(struct resident *resident, const struct error *error)
{
    if (resident->trouble)
        LIST_REMOVE(resident, of_troubled);
    string_free(&resident->trouble);
    if (!error)
        return;
    resident->trouble = string_format("sandbox %s: %s", resident->name, error->message);
    LIST_INSERT_HEAD(&troubled, resident, of_troubled);
}

static void review_profile(struct resident *resident)
{
    uint32_t profile;
    if (resident->stranded)
        LIST_REMOVE(resident, of_stranded);
    resident->stranded =
        resident->sandbox &&
        !policy_find_profile(keeper.policy, slice_of(resident->sandbox->profile), &profile);
    if (resident->stranded)
        LIST_INSERT_HEAD(&stranded, resident, of_stranded);
}

void residents_review_profiles(void)
{
    RESIDENTS_FOREACH(resident)
        review_profile(resident);
}

static void tell(struct channel *worker, struct resident *resident)
{
    SECRET_BUFFER(body);
    resident->lease.tenancy.paused = sandbox_is_paused(resident->sandbox, halt);
    BUFFER_PUSH(&body, resident->lease.tenancy);
    sandbox_export(resident->sandbox, &body);
    crew_tell(worker, TELL_SANDBOX, buffer_slice(&body));
}

static void stop_serving(struct resident *resident)
{
    if (!resident->sandbox)
        return;
    crew_broadcast(TELL_SANDBOX_GONE, slice_of(resident->name), -1);
    approvals_forget_sandbox(resident->name);
    listener_close(&resident->listener);
    ledger_release(&resident->lease);
    sandbox_free(TAKE(resident->sandbox));
    review_profile(resident);
}

static void forget(struct resident *resident)
{
    stop_serving(resident);
    set_trouble(resident, NULL);
    timer_stop(&resident->timer);
    task_cancel(&resident->task);
    table_remove(&residents, &resident->entry);
    free(resident);
}

/* Another instance of the home may have the address. We then take it over when that one ends. */
static bool listen_if_wanted(struct resident *resident)
{
    struct error error;
    if (!resident->sandbox->listener || resident->listener.label || keeper.stopping)
        return true;
    CLEANUP(string_free)
    char *owner = string_format("%s %lld", resident->name, (long long)resident->sandbox->created);
    bool opened = listener_open_for(&resident->listener, resident->sandbox->listener, WAY_PROXY,
                                    owner, &error);
    set_trouble(resident, opened ? NULL : &error);
    if (opened)
        crew_tell_listener(NULL, &resident->listener, resident->name);
    return opened;
}

static void schedule(struct resident *resident)
{
    int64_t expires = resident->sandbox->expires, left = expires - clock_wall();
    if (!listen_if_wanted(resident))
        timer_set_in(&resident->timer, SMALLER(left, LISTEN_RETRY));
    else
        timer_set(&resident->timer,
                  expires == NEVER ? NEVER : clock_steady() + SMALLER(left, EXPIRY_POLL));
}

/* Whichever instance comes first removes the file, and with it the secrets. False if it is busy. */
static bool remove_expired(const char *name)
{
    if (!registry_try_lock(&keeper.registry))
        return false;
    CLEANUP(sandbox_free_at) struct sandbox *stored = NULL;
    struct error error;
    bool removed = false;
    if (!registry_read(&keeper.registry, name, &stored, &error) ||
        (stored && clock_wall() >= stored->expires &&
         !registry_remove(&keeper.registry, name, &removed, &error)))
        report("%s", error.message);
    registry_unlock(&keeper.registry);
    if (removed)
        auditor_add_admin(
            (struct admin_record){.action = "sandbox_expire", .actor = getuid(), .sandbox = name});
    return true;
}

/* So that a command that is being ended is refused at once, and is not kept waiting. */
static void close_runs_listeners(void)
{
    const struct run_settings *run = keeper.settings->run;
    for (size_t i = 0; run && i < BUFFER_COUNT(&run->listeners, struct listener); i++)
        listener_close(&BUFFER_ITEMS(&run->listeners, struct listener)[i]);
}

static void attend(struct task *task)
{
    struct resident *resident = CONTAINER_OF(task, struct resident, task);
    if (resident->sandbox && clock_wall() < resident->sandbox->expires) {
        schedule(resident);
        return;
    }
    resident->expired |= resident->sandbox != NULL;
    stop_serving(resident);
    close_runs_listeners();
    if (resident->expired && (keeper.settings->run || remove_expired(resident->name)))
        forget(resident);
    else if (resident->expired)
        timer_set_in(&resident->timer, LOCK_RETRY);
}

static struct resident *find_or_add(const char *name)
{
    struct resident *resident = find(name);
    if (resident)
        return resident;
    resident = allocate(sizeof *resident);
    memcpy(resident->name, name, strlen(name) + 1);
    resident->listener.fd = -1;
    resident->task.run = attend;
    timer_init(&resident->timer, &resident->task);
    table_insert(&residents, &resident->entry, slice_of(resident->name));
    return resident;
}

/* Takes the sandbox over. One that was removed and made again has a new password. */
static bool serve(struct resident *resident, struct sandbox *sandbox, struct error *error)
{
    resident->expired = clock_wall() >= sandbox->expires;
    if (resident->expired ||
        (resident->sandbox && (strcmp(resident->sandbox->password, sandbox->password) != 0 ||
                               !sandbox_same_terms(resident->sandbox, sandbox))))
        stop_serving(resident);
    if (resident->expired ||
        (!resident->sandbox && !ledger_lease(sandbox, &resident->lease, error))) {
        sandbox_free(sandbox);
        task_post(&resident->task);
        return resident->expired;
    }
    sandbox_free(resident->sandbox);
    resident->sandbox = sandbox;
    review_profile(resident);
    tell(NULL, resident);
    schedule(resident);
    return true;
}

static bool load(const char *name, struct error *error)
{
    if (!identifier_check(slice_of(name), "sandbox", error))
        return false;
    struct resident *resident = find_or_add(name);
    struct sandbox *sandbox;
    set_trouble(resident, NULL);
    bool readable = registry_read(&keeper.registry, name, &sandbox, error);
    if (readable && !sandbox) {
        forget(resident);
        return true;
    }
    if (readable && serve(resident, sandbox, error))
        return true;
    stop_serving(resident);
    set_trouble(resident, error);
    return false;
}

bool residents_load(struct error *error)
{
    const struct run_settings *run = keeper.settings->run;
    keeper.registry = registry_open(keeper.home->directory, &keeper.home->keyring);
    halt = registry_halt(&keeper.registry);
    if (run)
        return serve(find_or_add(run->name), run->sandbox, error);

    SCOPED_BUFFER(names);
    if (!registry_list(&keeper.registry, &names, error))
        return false;
    for (struct slice rest = buffer_slice(&names), name; slice_cut(rest, '\0', &name, &rest);)
        if (!load(name.data, error))
            report("the sandbox %s is not served: %s", name.data, error->message);
    return true;
}

bool residents_reload(const char *name, struct error *error)
{
    int64_t before = halt;
    halt = registry_halt(&keeper.registry);
    if (halt != before)
        RESIDENTS_FOREACH(resident)
            if (resident->sandbox)
                tell(NULL, resident);
    return !name || keeper.settings->run || load(name, error);
}

/* Every sandbox comes before any listener, or its first clients could be taken for another's. */
void residents_brief(struct channel *worker)
{
    const struct run_settings *run = keeper.settings->run;
    RESIDENTS_FOREACH(resident)
        if (resident->sandbox)
            tell(worker, resident);
    RESIDENTS_FOREACH(resident)
        if (resident->listener.label)
            crew_tell_listener(worker, &resident->listener, resident->name);
    for (size_t i = 0; run && residents.count && i < BUFFER_COUNT(&run->listeners, struct listener);
         i++)
        crew_tell_listener(worker, &BUFFER_ITEMS(&run->listeners, struct listener)[i], run->name);
}

void residents_stop_listening(void)
{
    RESIDENTS_FOREACH(resident)
        listener_leave(&resident->listener);
    close_runs_listeners();
}

void residents_forget(void)
{
    RESIDENTS_FOREACH(resident)
        sandbox_free(TAKE(resident->sandbox));
    registry_close(&keeper.registry);
}

const struct sandbox *resident_sandbox(const char *name)
{
    const struct resident *resident = find(name);
    return resident ? resident->sandbox : NULL;
}

const char *resident_trouble(const char *name)
{
    const struct resident *resident = find(name);
    return resident ? resident->trouble : NULL;
}

const struct sandbox *resident_after(const char *name)
{
    struct table_entry *entry = name ? table_newer(&find(name)->entry) : table_oldest(&residents);
    while (entry && !resident_at(entry)->sandbox)
        entry = table_newer(entry);
    return entry ? resident_at(entry)->sandbox : NULL;
}

const struct account *resident_account(const char *name)
{
    return ledger_account(&find(name)->lease);
}

size_t resident_count(void)
{
    return residents.count;
}

int64_t residents_halt(void)
{
    return halt;
}

void resident_set_paused(const char *name, bool paused)
{
    struct resident *resident = find(name);
    sandbox_set_paused(resident->sandbox, paused, halt);
    tell(NULL, resident);
}

void resident_retell(struct channel *worker, const char *name)
{
    tell(worker, find(name));
}

void residents_describe_troubles(json_t *problems, json_t *warnings)
{
    const struct resident *resident = LIST_FIRST(&troubled);
    for (size_t shown = 0; resident && shown < TROUBLES_SHOWN_MAX; shown++) {
        status_remark(resident->sandbox ? warnings : problems, "%s", resident->trouble);
        resident = LIST_NEXT(resident, of_troubled);
    }
    resident = LIST_FIRST(&stranded);
    for (size_t shown = 0; resident && shown < TROUBLES_SHOWN_MAX; shown++) {
        status_remark(warnings, "sandbox %s: the policy has no profile %s, so all is refused",
                      resident->name, resident->sandbox->profile);
        resident = LIST_NEXT(resident, of_stranded);
    }
}
