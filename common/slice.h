/*
 * A slice is a view of bytes that someone else owns. It is passed by value, may hold NUL, and is
 * not terminated. Letter case is always ASCII's, whatever the locale.
 */
#pragma once

#include "common/base.h"

#include <string.h>

struct slice {
    const char *data;
    size_t length;
};

#define SLICE(literal) ((struct slice){"" literal, sizeof(literal) - 1})

/* An object that has no padding, as a key or a message. */
#define SLICE_OF_BYTES(object) ((struct slice){(const char *)&(object), sizeof(object)})

/* The two arguments of "%.*s". */
#define SLICE_ARGS(slice) (int)(slice).length, or_empty((slice).data)

static inline const char *or_empty(const char *data)
{
    return data ? data : "";
}

static inline struct slice slice_of(const char *string)
{
    return (struct slice){string, strlen(string)};
}

/* The first `count` bytes, and what follows them. Both stop at the slice's end. */
static inline struct slice slice_first(struct slice slice, size_t count)
{
    return (struct slice){slice.data, SMALLER(count, slice.length)};
}

static inline struct slice slice_after(struct slice slice, size_t count)
{
    count = SMALLER(count, slice.length);
    return count ? (struct slice){slice.data + count, slice.length - count} : slice;
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool slice_is(struct slice slice, const char *string)
{
    return slice_equal(slice, slice_of(string));
}

/* The position of the first `byte`, or the slice's length. */
static inline size_t slice_find(struct slice slice, char byte)
{
    const char *found = slice.length ? memchr(slice.data, byte, slice.length) : NULL;
    return found ? (size_t)(found - slice.data) : slice.length;
}

static inline bool slice_has(struct slice slice, char byte)
{
    return slice_find(slice, byte) < slice.length;
}

static inline bool ascii_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline char ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

static inline char ascii_upper(char c)
{
    return (char)(c >= 'a' && c <= 'z' ? c - ('a' - 'A') : c);
}

static inline bool ascii_is_alnum(char c)
{
    return ascii_is_digit(c) || (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z');
}

/* The value of a hexadecimal digit, or -1. */
int ascii_hex_value(char c);

/* Orders as strcmp does. */
int slice_compare(struct slice a, struct slice b);

bool slice_equal_nocase(struct slice a, struct slice b);

static inline bool slice_is_nocase(struct slice slice, const char *string)
{
    return slice.length == strlen(string) && slice_equal_nocase(slice, slice_of(string));
}

static inline bool slice_starts_with(struct slice slice, struct slice prefix)
{
    return slice_equal(slice_first(slice, prefix.length), prefix);
}

bool slice_ends_with(struct slice slice, struct slice suffix);
bool slice_ends_with_nocase(struct slice slice, const char *suffix);
bool slice_contains(struct slice slice, struct slice part);
size_t slice_count(struct slice slice, char byte);

/* The position of the first `part`, or the slice's length. */
size_t slice_search(struct slice slice, struct slice part);

/* Whether every byte is a letter, a digit or one of `others`. */
bool slice_is_made_of(struct slice slice, const char *others);

/* Removes the prefix or suffix if it is there, and says whether it was. */
bool slice_skip(struct slice *slice, struct slice prefix);
bool slice_chop(struct slice *slice, struct slice suffix);

/* Without the LF, CR LF or CR at its end. */
struct slice slice_without_line_end(struct slice slice);

/* Without the spaces and tabs at either end. */
struct slice slice_trim(struct slice slice);

/* Divides at the first `separator`. With none, `before` is the whole and the result is false. */
static inline bool slice_cut(struct slice slice, char separator, struct slice *before,
                             struct slice *after)
{
    size_t at = slice_find(slice, separator);
    *before = slice_first(slice, at);
    *after = slice_after(slice, at + 1);
    return at < slice.length;
}

/*
 * Takes the next item off the front, or the back, of `rest`. "a,,b," has four items, and "" has
 * one. After the last, `rest->data` is NULL and the result is false.
 */
static inline bool slice_next(struct slice *rest, char separator, struct slice *item)
{
    if (!rest->data)
        return false;
    if (!slice_cut(*rest, separator, item, rest))
        *rest = (struct slice){0};
    return true;
}

bool slice_next_back(struct slice *rest, char separator, struct slice *item);

/* Whether `wanted` is one of those items. */
bool slice_lists(struct slice list, char separator, struct slice wanted);

/* Reads a number of at most `max`, made of decimal digits and nothing else. */
MUST_USE bool slice_to_number(struct slice slice, uint64_t max, uint64_t *number);

/* A terminated copy, which the caller frees. */
char *slice_to_string(struct slice slice);
