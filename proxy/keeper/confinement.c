/* Locks the keeper's keys in memory, and says which protections this instance has to do without. */
#include "common/locked.h"
#include "proxy/keeper/state.h"
#include "proxy/worker/confine.h"

#include <openssl/crypto.h>
#include <unistd.h>

/* OpenSSL fails once this is full, so it is several times what the largest RSA keys take. */
#define KEY_HEAP_SIZE (LOCKED_KEYS_MAX / 2)
#define KEY_HEAP_BLOCK 32

static bool has_locked_heap;

void confinement_lock_keys(void)
{
    locked_pin(&keeper.home->keyring, sizeof keeper.home->keyring);
    has_locked_heap = CRYPTO_secure_malloc_init(KEY_HEAP_SIZE, KEY_HEAP_BLOCK) == 1;
}

/* A worker has what we have, and does not serve unless it has applied it. */
json_t *confinement_describe(const struct crew_totals *totals)
{
    const struct {
        const char *key;
        bool holds;
        const char *gap;
    } protections[] = {
        {"seccomp", confine_has_seccomp(),
         "the kernel or a container withholds seccomp, so workers can make any system call"},
        {"landlock", confine_has_landlock(),
         "the kernel or a container withholds Landlock, so workers can read their user's files"},
        {"memory_locked", has_locked_heap && locked_is_whole() && !totals->short_of_locked_memory,
         "not all secrets are locked in memory, so swap may get them; raise `ulimit -l`"},
        {"unprivileged", geteuid() != 0,
         keeper.settings->run ? "it runs as root" : "it runs as root; give it --user"},
    };
    json_t *described = json_object(), *gaps = json_array();
    for (size_t i = 0; i < COUNT_OF(protections); i++) {
        json_object_set_new(described, protections[i].key, json_boolean(protections[i].holds));
        if (!protections[i].holds)
            json_array_append_new(gaps, json_string(protections[i].gap));
    }
    json_object_set_new(described, "gaps", gaps);
    return described;
}
