#include "cli/shelf.h"

#include "cli/announce.h"
#include "common/file.h"
#include "secrets/guards.h"
#include "secrets/store.h"

static bool lock(struct shelf *shelf, const struct home *home, bool of_sandbox, struct error *error)
{
    if (!of_sandbox)
        return (shelf->lock = directory_lock(home->directory, error)) >= 0;
    shelf->registry = registry_open(home->directory, &home->keyring);
    return registry_lock(&shelf->registry, error);
}

bool shelf_open(struct shelf *shelf, struct invocation *invocation, const char *sandbox,
                bool for_writing)
{
    struct home *home = &invocation->home;
    struct error *error = &invocation->error;
    *shelf = (struct shelf){.secrets = &shelf->shared, .lock = -1};
    if (!for_writing && !sandbox && !keyring_exists(home->directory))
        return true;
    if (!home_unlock(home, error) || (for_writing && !lock(shelf, home, sandbox, error)) ||
        !store_read(home->directory, &home->keyring, &shelf->shared, error) ||
        (sandbox && registrar_find(invocation, sandbox, &shelf->sandbox) != OUTCOME_DONE))
        return false;
    if (sandbox) {
        shelf->secrets = &shelf->sandbox->secrets;
        shelf->secrets->beneath = &shelf->shared;
    }
    return true;
}

static void unlock(struct shelf *shelf)
{
    registry_close(&shelf->registry);
    descriptor_close(&shelf->lock);
}

bool shelf_save(struct shelf *shelf, struct invocation *invocation)
{
    const struct home *home = &invocation->home;
    bool saved =
        shelf->sandbox
            ? registry_update(&shelf->registry, shelf->sandbox, &invocation->error)
            : source_guards_write(home->directory, &shelf->shared, &invocation->error) &&
                  store_write(home->directory, &home->keyring, &shelf->shared, &invocation->error);
    unlock(shelf);
    return saved;
}

void shelf_close(struct shelf *shelf)
{
    unlock(shelf);
    sandbox_free(shelf->sandbox);
    secrets_clear(&shelf->shared);
}

enum status shelf_announce(const struct shelf *shelf, struct invocation *invocation,
                           const char *action, const struct secret *secret, json_t **replies)
{
    struct admin_record record = {.action = action,
                                  .secret = secret,
                                  .sandbox = shelf->sandbox ? shelf->sandbox->name : NULL};
    return shelf->sandbox ? registrar_announce(invocation, record, replies)
                          : announce(invocation, record, ROUTE_RELOAD_SECRETS, NULL, replies);
}
