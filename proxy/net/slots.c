#include "proxy/net/slots.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool map(struct slots *slots, size_t count, struct error *error)
{
    size_t total;
    errno = ENOMEM;
    slots->memory = MAP_FAILED;
    if (!__builtin_mul_overflow(slots->size, count, &total))
        slots->memory =
            mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, slots->fd, 0);
    return slots->memory != MAP_FAILED || fail_errno(error, "cannot map shared memory");
}

bool slots_make(struct slots *slots, const char *name, size_t size, size_t count,
                struct error *error)
{
    *slots =
        (struct slots){.size = size, .fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    if (slots->fd < 0 || fcntl(slots->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0)
        return fail_errno(error, "cannot make shared memory");
    return map(slots, count, error);
}

bool slots_map(struct slots *slots, int fd, size_t size, size_t count, struct error *error)
{
    *slots = (struct slots){.size = size, .fd = fd};
    bool mapped = map(slots, count, error);
    descriptor_close(&slots->fd);
    return mapped;
}

/* Whoever has had the descriptor may have grown the memory, to end within this slot. */
bool slots_prepare(const struct slots *slots, size_t index, struct error *error)
{
    off_t size = (off_t)slots->size, start = (off_t)index * size;
    struct stat status;
    if (fstat(slots->fd, &status) != 0 ||
        (status.st_size > start &&
         fallocate(slots->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, size) != 0) ||
        (status.st_size < start + size && ftruncate(slots->fd, start + size) != 0))
        return fail_errno(error, "cannot grow the shared memory");
    return true;
}
