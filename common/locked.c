#include "common/locked.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define BLOCK_MIN ((size_t)512)
#define SIZE_COUNT 7
_Static_assert(BLOCK_MIN << (SIZE_COUNT - 1) == LOCKED_BLOCK_MAX, "each size is twice the last");

/* A sanitizer has to see every block come and go. */
#ifdef HAS_ADDRESS_SANITIZER
#define REGION_MAX 0
#else
#define REGION_MAX (64 * MIB)
#endif

struct spare {
    struct spare *next;
};

static char *region;
static size_t region_size, used;
static struct spare *spares[SIZE_COUNT];
static bool has_tried, fell_short;

void locked_pin(const void *object, size_t size)
{
    fell_short |= mlock2(object, size, MLOCK_ONFAULT) != 0;
}

static void lock_region(void)
{
    locked_pin(region, region_size);
}

static void open_region(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    rlim_t room = limit.rlim_cur - SMALLER(limit.rlim_cur / 2, LOCKED_KEYS_MAX);
    size_t size = room > REGION_MAX ? REGION_MAX : (size_t)room;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    has_tried = true;
    if (memory == MAP_FAILED)
        return;
    madvise(memory, size, MADV_NOHUGEPAGE); /* or the first secret could cost 2 MiB */
    region = memory;
    region_size = size;
    lock_region();
    pthread_atfork(NULL, NULL, lock_region); /* a child inherits no lock */
}

static size_t rank_of(size_t size)
{
    size_t rank = 0;
    while (BLOCK_MIN << rank < size)
        rank++;
    return rank;
}

void *locked_take(size_t *size)
{
    if (*size > LOCKED_BLOCK_MAX)
        return NULL;
    if (!has_tried)
        open_region();

    size_t rank = rank_of(*size), rounded = BLOCK_MIN << rank;
    void *block = spares[rank];
    if (block) {
        spares[rank] = spares[rank]->next;
    } else if (rounded <= region_size - used) {
        block = region + used;
        used += rounded;
    } else {
        fell_short = true;
        return NULL;
    }
    *size = rounded;
    return block;
}

bool locked_return(void *block, size_t size)
{
    if ((uintptr_t)block - (uintptr_t)region >= region_size)
        return false;
    struct spare *spare = block, **list = &spares[rank_of(size)];
    spare->next = *list;
    *list = spare;
    return true;
}

bool locked_is_whole(void)
{
    return !fell_short;
}
