/* Attributes, small macros and allocation, shared by every module. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* gcc and clang say it differently. */
#if defined __SANITIZE_ADDRESS__
#define HAS_ADDRESS_SANITIZER
#elif defined __has_feature
#if __has_feature(address_sanitizer)
#define HAS_ADDRESS_SANITIZER
#endif
#endif

/* Runs `function(&variable)` when the variable leaves scope. */
#define CLEANUP(function) __attribute__((cleanup(function)))

/* Defines `release##_at`, the CLEANUP function for a pointer that `release` frees. */
#define DEFINE_CLEANUP(type, release)               \
    static inline void release##_at(type **pointer) \
    {                                               \
        if (*pointer)                               \
            release(*pointer);                      \
    }

/* Moves a pointer out of a variable, so that the variable's cleanup leaves it alone. */
#define TAKE(pointer)                           \
    __extension__({                             \
        __typeof__(pointer) taken_ = (pointer); \
        (pointer) = NULL;                       \
        taken_;                                 \
    })

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/*
 * Allocation never returns NULL. Every input and queue has a limit, so memory runs out only when
 * the machine's does. The process then stops, which fails closed; the keeper replaces a worker.
 */
void *allocate(size_t size) __attribute__((returns_nonnull, malloc)); /* zeroed */
void *reallocate(void *memory, size_t size) __attribute__((returns_nonnull));
void *allocated(void *result) __attribute__((returns_nonnull)); /* vouches for a library's */
char *string_format_list(const char *format, va_list arguments) PRINTF_LIKE(1, 0)
    __attribute__((returns_nonnull));
char *string_format(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

/* For a block from malloc that may hold a secret. */
void wipe_and_free(void *memory);

/* Fills `out` from the kernel's generator. */
void random_fill(void *out, size_t size);

/* CLEANUP functions for a string from `allocate`, and for a descriptor (or -1). */
void string_free(char **string);
void descriptor_close(int *fd);
int descriptor_take(int *fd);
