/*
 * Preloaded, it adds to the clocks the seconds in the file that CLOCK_OFFSET_FILE names. The
 * file is mapped before the program starts, since a worker may open none later.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct offsets {
    int64_t wall;
    int64_t steady, steady_pid; /* for that process alone */
};

static const volatile struct offsets *offset;
static int (*read_true_clock)(clockid_t, struct timespec *);

__attribute__((constructor)) static void map_offset(void)
{
    const char *path = getenv("CLOCK_OFFSET_FILE");
    int fd = path ? open(path, O_RDONLY) : -1;
    void *mapping = mmap(NULL, sizeof *offset, PROT_READ, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        abort();
    close(fd);
    offset = mapping;
    read_true_clock = dlsym(RTLD_NEXT, "clock_gettime");
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
int clock_gettime(clockid_t clock, struct timespec *now)
{
    if (!read_true_clock) /* another library's constructor has come first */
        return (int)syscall(SYS_clock_gettime, clock, now);
    int result = read_true_clock(clock, now);
    if (result == 0 && clock == CLOCK_REALTIME)
        now->tv_sec += offset->wall;
    bool steady = clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE;
    if (result == 0 && steady && offset->steady && offset->steady_pid == getpid())
        now->tv_sec += offset->steady;
    return result;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
time_t time(time_t *out)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (out)
        *out = now.tv_sec;
    return now.tv_sec;
}
