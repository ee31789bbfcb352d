/*
 * Preloaded, it adds to the wall clock the seconds in the file that CLOCK_OFFSET_FILE names. The
 * file is mapped before the program starts, since a worker may open none later.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *offset;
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
        now->tv_sec += *offset;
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
