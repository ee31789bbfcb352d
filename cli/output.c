#include "cli/output.h"

#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void print_line(const char *format, ...)
{
    CLEANUP(string_free) char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);

    SCOPED_BUFFER(line);
    text_add_printable(&line, slice_of(allocated(length < 0 ? NULL : text)));
    puts(buffer_string(&line));
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_ENSURE_ASCII | (isatty(STDOUT_FILENO) ? JSON_INDENT(2) : 0));
    putchar('\n');
}

bool colour_is_unwanted(void)
{
    const char *unwanted = getenv("NO_COLOR");
    return unwanted && *unwanted;
}

void print_coloured(enum colour colour, const char *word)
{
    SCOPED_BUFFER(text);
    text_add_printable(&text, slice_of(word));
    if (isatty(STDOUT_FILENO) && !colour_is_unwanted())
        printf("\033[1;%dm%s\033[0m", colour, buffer_string(&text));
    else
        fputs(buffer_string(&text), stdout);
}
