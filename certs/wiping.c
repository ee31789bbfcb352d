#include "certs/wiping.h"

#include "common/base.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <string.h>

static void *on_malloc(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return size ? malloc(size) : NULL;
}

static void on_free(void *memory, const char *file, int line)
{
    (void)file, (void)line;
    wipe_and_free(memory);
}

static void *on_realloc(void *memory, size_t size, const char *file, int line)
{
    void *moved = on_malloc(size, file, line);
    if (moved && memory)
        memcpy(moved, memory, SMALLER(size, malloc_usable_size(memory)));
    if (moved || !size)
        on_free(memory, file, line);
    return moved;
}

void openssl_wipe_when_freed(void)
{
    CRYPTO_set_mem_functions(on_malloc, on_realloc, on_free);
}
