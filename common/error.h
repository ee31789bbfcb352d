/*
 * The one way to fail: return false (or NULL), having put in a `struct error` the message that a
 * person will read. It says what is wrong, where, and what to do next. It never holds a secret.
 */
#pragma once

#include "common/base.h"

#include <stdarg.h>

struct error {
    char message[1024];
};

void error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_set_list(struct error *error, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* As `error_set`, followed by ": " and errno's description. Leaves errno as it was. */
void error_set_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Puts context, and ": ", in front of the message that is there. */
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* For `return fail(error, "...")`. */
#define fail(...) (error_set(__VA_ARGS__), false)
#define fail_errno(...) (error_set_errno(__VA_ARGS__), false)
#define fail_within(...) (error_prefix(__VA_ARGS__), false)

/* Prints "eclusa: MESSAGE" on stderr, as one line of plain text whatever the arguments hold. */
void report(const char *format, ...) PRINTF_LIKE(1, 2);
