#include "proxy/worker/heap.h"

#include "proxy/worker/leaves.h"
#include "proxy/worker/worker.h"

#include <event2/event.h>
#include <malloc.h>

/* While others remain, fewer than this leave too little behind to be worth a walk of the heap. */
#define CROWD 64

/* For the rest of the crowd to follow, and their connections to finish closing. */
#define TRIM_DELAY (5 * SECOND)

static struct timer trim_timer;
static size_t most_clients; /* since the last trim */

/*
 * libevent makes a small entry for each descriptor when it first sees it, and never frees it. On
 * the heap each would lie among that client's data, and hold a page for good. Here they are packed.
 */
static struct entry {
    _Alignas(max_align_t) char bytes[16];
} entries[128 * KIB];
static size_t entry_count;

static bool is_entry(const void *block)
{
    return (uintptr_t)block - (uintptr_t)entries < sizeof entries;
}

static void *allocate_for_libevent(size_t size)
{
    bool fits = size <= sizeof *entries && entry_count < COUNT_OF(entries);
    return fits ? &entries[entry_count++] : malloc(size);
}

static void *resize_for_libevent(void *block, size_t size)
{
    if (!is_entry(block))
        return realloc(block, size);
    return memcpy(allocate(LARGER(size, sizeof *entries)), block, sizeof *entries);
}

static void free_for_libevent(void *block)
{
    if (!is_entry(block))
        free(block);
}

static void trim(struct task *task)
{
    (void)task;
    timer_stop(&trim_timer);
    /* A leaf is some hundred small blocks, and one that came amid a crowd holds as many pages. */
    if (most_clients >= CROWD)
        leaves_forget();
    malloc_trim(0);
    most_clients = worker.counters->connections;
}

void heap_tune(void)
{
    /* Queues are freed whenever they empty. Keep that from reaching the kernel each time. */
    mallopt(M_MMAP_THRESHOLD, (int)MIB);
    mallopt(M_TRIM_THRESHOLD, (int)(8 * MIB));
    event_set_mem_functions(allocate_for_libevent, resize_for_libevent, free_for_libevent);
}

void heap_open(void)
{
    static struct task task = {.run = trim};
    timer_init(&trim_timer, &task);
}

static void trim_soon(void)
{
    if (!timer_is_set(&trim_timer))
        timer_set_in(&trim_timer, TRIM_DELAY);
}

void heap_note_departure(void)
{
    size_t clients = worker.counters->connections;
    most_clients = LARGER(most_clients, clients);
    if (clients == 1 || most_clients >= 2 * clients + CROWD)
        trim_soon();
}

void heap_note_closing(void)
{
    if (worker.counters->connections == 0)
        trim_soon();
}
