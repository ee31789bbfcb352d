/* Printing, for every command. */
#include "cli/command.h"
#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>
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

void print_coloured(enum colour colour, const char *word)
{
    const char *unwanted = getenv("NO_COLOR");
    if (isatty(STDOUT_FILENO) && !(unwanted && *unwanted))
        printf("\033[1;%dm%s\033[0m", colour, word);
    else
        fputs(word, stdout);
}
