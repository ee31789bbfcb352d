/* Printing on stdout, for every command. Whatever the arguments hold, it comes out as text. */
#pragma once

#include "common/buffer.h"
#include "common/json.h"

/* Each prints one line. */
void print_line(const char *format, ...) PRINTF_LIKE(1, 2);
void print_json(const json_t *value);

/* Prints an array of rows, each an array of strings, in columns. An empty string becomes "-". */
void print_table(const json_t *rows);

/* Appends the strings of an array, with `separator` between them. */
void add_joined(struct buffer *out, const json_t *list, const char *separator);

enum colour {
    PLAIN = 39, /* only bold */
    RED = 31,
    GREEN = 32,
    YELLOW = 33,
};

/* Prints a word, with no line ending; in colour if stdout is a terminal that wants it. */
void print_coloured(enum colour colour, const char *word);
bool colour_is_unwanted(void); /* by NO_COLOR */
