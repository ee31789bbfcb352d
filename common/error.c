#include "common/error.h"

#include "common/text.h"

#include <errno.h>
#include <stdio.h>

/* Formats the variable arguments of the calling function into an error. */
#define FORMAT_INTO(error, format)                \
    do {                                          \
        va_list arguments;                        \
        va_start(arguments, format);              \
        error_set_list(error, format, arguments); \
        va_end(arguments);                        \
    } while (0)

void error_set_list(struct error *error, const char *format, va_list arguments)
{
    vsnprintf(error->message, sizeof error->message, format, arguments);
}

void error_set(struct error *error, const char *format, ...)
{
    FORMAT_INTO(error, format);
}

void error_set_errno(struct error *error, const char *format, ...)
{
    int cause = errno;
    struct error context;
    FORMAT_INTO(&context, format);
    error_set(error, "%s: %s", context.message, strerror(cause));
    errno = cause;
}

void error_prefix(struct error *error, const char *format, ...)
{
    struct error context, cause = *error;
    FORMAT_INTO(&context, format);
    error_set(error, "%s: %s", context.message, cause.message);
}

void report(const char *format, ...)
{
    struct error text;
    FORMAT_INTO(&text, format);
    SCOPED_BUFFER(line);
    text_add_printable(&line, slice_of(text.message));
    fprintf(stderr, "eclusa: %s\n", buffer_string(&line));
}
