/* Hands out slots of the memory that workers share, and saves the accounts in them. */
#include "common/file.h"
#include "common/wire.h"
#include "proxy/keeper/state.h"
#include "proxy/worker/stand_in.h"
#include "sandbox/usage.h"

#include <errno.h>
#include <poll.h>

#define SAVE_INTERVAL SECOND
#define SAVES_PER_TURN 512
#define LAST_SAVE_TIME SECOND

struct pool {
    struct slots slots;
    uint32_t never_used;
    struct buffer freed; /* of struct freed_slot, the oldest first */
};

/* A worker may go on using it until the ticket, unless that is 0, is good. */
struct freed_slot {
    uint32_t slot;
    uint64_t ticket;
};

/* An account that is in use: one sandbox's, or a group's. */
struct ledger_entry {
    struct table_entry entry;
    char *file;
    uint32_t slot;
    bool shared;
    size_t members;
    uint64_t ticket; /* of a group whose last member has gone */
    struct usage saved;
};

static struct pool accounts, books;
static struct table entries;
static struct timer save_timer;
static struct error failure;

static bool pool_take(struct pool *pool, uint32_t *slot, struct error *error)
{
    struct cursor freed = {buffer_slice(&pool->freed), false};
    struct freed_slot oldest;
    cursor_copy(&freed, &oldest, sizeof oldest);
    if (!freed.broken && (!oldest.ticket || crew_is_synced(oldest.ticket))) {
        buffer_consume(&pool->freed, sizeof oldest);
        *slot = oldest.slot;
    } else if (pool->never_used < keeper.settings->worker.slots) {
        *slot = pool->never_used++;
    } else {
        return fail(error, "there can be at most %d sandboxes", SANDBOXES_MAX);
    }
    return slots_prepare(&pool->slots, *slot, error);
}

static void pool_return(struct pool *pool, uint32_t slot, uint64_t ticket)
{
    struct freed_slot freed = {slot, ticket};
    BUFFER_PUSH(&pool->freed, freed);
}

static struct ledger_entry *entry_at(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct ledger_entry, entry) : NULL;
}

static struct account *account_of(const struct ledger_entry *entry)
{
    return slots_at(&accounts.slots, entry->slot);
}

static void drop(struct ledger_entry *entry)
{
    pool_return(&accounts, entry->slot, entry->ticket);
    table_remove(&entries, &entry->entry);
    free(entry->file);
    free(entry);
}

static bool needs_saving(const struct ledger_entry *entry)
{
    return !keeper.settings->run && usage_has_changed(account_of(entry), &entry->saved);
}

/* On failure, errno is EWOULDBLOCK only if another instance has the file's lock. */
static bool save(struct ledger_entry *entry)
{
    struct error error;
    errno = 0; /* a damaged file sets none */
    if (directory_make(keeper.registry.directory, &error) &&
        usage_save(entry->file, account_of(entry), &entry->saved, clock_wall(), &error))
        return true;
    if (errno != EWOULDBLOCK)
        failure = error;
    return false;
}

/* Another instance may be using an account that is idle here. Of many, each turn takes a few. */
static bool is_due_for_news(const struct ledger_entry *entry, size_t turn)
{
    return !keeper.settings->run &&
           (entry->slot + turn) % (entries.count / SAVES_PER_TURN + 1) == 0 &&
           file_exists(entry->file);
}

/* Each that it looks at goes to the back, so all have their turn however many are busy. */
static void save_some(struct task *task)
{
    static size_t turn;
    (void)task;
    turn++;
    failure.message[0] = '\0';
    for (size_t left = entries.count, saves = 0; left && saves < SAVES_PER_TURN; left--) {
        struct ledger_entry *entry = entry_at(table_oldest(&entries));
        bool is_final = !entry->members && crew_is_synced(entry->ticket),
             changed = needs_saving(entry);
        saves += changed;
        if (!changed && is_due_for_news(entry, turn))
            save(entry);
        table_renew(&entries, &entry->entry);
        if ((!changed || save(entry)) && is_final)
            drop(entry);
    }
    timer_set_in(&save_timer, SAVE_INTERVAL);
}

bool ledger_open(struct error *error)
{
    static struct task task = {.run = save_some};
    const struct worker_settings *settings = &keeper.settings->worker;
    timer_init(&save_timer, &task);
    timer_set_in(&save_timer, SAVE_INTERVAL);
    return slots_make(&accounts.slots, "eclusa-accounts", account_size(settings->count),
                      settings->slots, error) &&
           (!settings->answers_dns || slots_make(&books.slots, "eclusa-stand-ins",
                                                 sizeof(struct stand_ins), settings->slots, error));
}

void ledger_attach(struct channel *worker)
{
    channel_attach(worker, accounts.slots.fd);
    if (keeper.settings->worker.answers_dns)
        channel_attach(worker, books.slots.fd);
}

static struct ledger_entry *open_entry(const struct sandbox *sandbox, struct error *error)
{
    CLEANUP(string_free) char *file = registry_usage_file(&keeper.registry, sandbox);
    struct ledger_entry *entry = entry_at(table_find(&entries, slice_of(file)));
    uint32_t slot;
    if (entry || !pool_take(&accounts, &slot, error))
        return entry;

    entry = allocate(sizeof *entry);
    *entry = (struct ledger_entry){.file = TAKE(file), .slot = slot, .shared = *sandbox->group};
    table_insert(&entries, &entry->entry, slice_of(entry->file));
    if (keeper.settings->run || usage_load(entry->file, account_of(entry), &entry->saved, error))
        return entry;
    drop(entry);
    return NULL;
}

static void leave(struct ledger_entry *entry, uint64_t ticket)
{
    entry->ticket = ticket;
    if (!--entry->members && !entry->shared)
        drop(entry);
}

bool ledger_lease(const struct sandbox *sandbox, struct lease *lease, struct error *error)
{
    *lease = (struct lease){.entry = open_entry(sandbox, error)};
    if (!lease->entry)
        return false;
    lease->entry->members++;
    lease->tenancy.account_slot = lease->entry->slot;
    if (!keeper.settings->worker.answers_dns || pool_take(&books, &lease->tenancy.slot, error))
        return true;
    leave(lease->entry, lease->entry->ticket);
    return false;
}

void ledger_release(const struct lease *lease)
{
    uint64_t ticket = crew_sync();
    if (keeper.settings->worker.answers_dns)
        pool_return(&books, lease->tenancy.slot, ticket);
    leave(lease->entry, ticket);
}

const struct account *ledger_account(const struct lease *lease)
{
    return account_of(lease->entry);
}

void ledger_forget_worker(size_t number)
{
    for (struct table_entry *entry = table_oldest(&entries); entry; entry = table_newer(entry))
        account_of(entry_at(entry))->connections[number] = 0;
}

const char *ledger_failure(void)
{
    return failure.message[0] ? failure.message : NULL;
}

void ledger_close(void)
{
    int64_t deadline = clock_steady() + LAST_SAVE_TIME;
    failure.message[0] = '\0';
    for (struct table_entry *entry = table_oldest(&entries); entry; entry = table_newer(entry))
        while (needs_saving(entry_at(entry)) && !save(entry_at(entry)) && errno == EWOULDBLOCK &&
               clock_steady() < deadline)
            poll(NULL, 0, 1);
    if (ledger_failure())
        report("%s", failure.message);
}
