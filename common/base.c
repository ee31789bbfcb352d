#include "common/base.h"

#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

static _Noreturn void stop(const char *why)
{
    fprintf(stderr, "eclusa: %s\n", why);
    abort();
}

void *allocated(void *result)
{
    if (!result)
        stop("out of memory");
    return result;
}

/* glibc's calloc passes its cache of small blocks by, and a compiler would turn memset into it. */
void *allocate(size_t size)
{
    if (size > KIB)
        return allocated(calloc(1, size));
    void *memory = allocated(malloc(LARGER(size, 1)));
    explicit_bzero(memory, size);
    return memory;
}

void *reallocate(void *memory, size_t size)
{
    return allocated(realloc(memory, LARGER(size, 1)));
}

void wipe_and_free(void *memory)
{
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

char *string_format_list(const char *format, va_list arguments)
{
    char *string;
    int length = vasprintf(&string, format, arguments);
    return allocated(length < 0 ? NULL : string);
}

char *string_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *string = string_format_list(format, arguments);
    va_end(arguments);
    return string;
}

void random_fill(void *out, size_t size)
{
    for (size_t filled = 0; filled < size;) {
        ssize_t count = getrandom((char *)out + filled, size - filled, 0);
        if (count > 0)
            filled += (size_t)count;
        else if (errno != EINTR)
            stop("the kernel gives no random numbers");
    }
}

void string_free(char **string)
{
    free(*string);
    *string = NULL;
}

void descriptor_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(descriptor_take(fd));
    errno = saved;
}

int descriptor_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}
