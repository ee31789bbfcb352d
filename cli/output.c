#include "cli/output.h"

#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(string_free) char *text = string_format_list(format, arguments);
    va_end(arguments);

    SCOPED_BUFFER(line);
    text_add_printable(&line, slice_of(text));
    puts(buffer_string(&line));
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_ENSURE_ASCII | (isatty(STDOUT_FILENO) ? JSON_INDENT(2) : 0));
    putchar('\n');
}

static size_t column_width(const json_t *rows, size_t column)
{
    size_t i, width = 0;
    const json_t *row;
    json_array_foreach(rows, i, row)
        width = LARGER(width, json_string_length(json_array_get(row, column)));
    return width;
}

void print_table(const json_t *rows)
{
    SCOPED_BUFFER(widths);
    size_t i, column;
    const json_t *row, *cell;
    json_array_foreach(rows, i, row) {
        SCOPED_BUFFER(line);
        json_array_foreach(row, column, cell) {
            if (column == BUFFER_COUNT(&widths, int))
                BUFFER_PUSH(&widths, (int){(int)column_width(rows, column)});
            buffer_printf(&line, "%-*s  ", BUFFER_ITEMS(&widths, int)[column],
                          json_string_length(cell) ? json_string_value(cell) : "-");
        }
        print_line("%.*s", SLICE_ARGS(slice_trim(buffer_slice(&line))));
    }
}

void add_joined(struct buffer *out, const json_t *list, const char *separator)
{
    size_t i;
    const json_t *item;
    json_array_foreach(list, i, item)
        buffer_printf(out, "%s%s", i ? separator : "", json_string_value(item));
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
