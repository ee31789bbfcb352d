#include "common/slice.h"

int ascii_hex_value(char c)
{
    if (ascii_is_digit(c))
        return c - '0';
    c = ascii_lower(c);
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

int slice_compare(struct slice a, struct slice b)
{
    size_t shared = SMALLER(a.length, b.length);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

bool slice_equal_nocase(struct slice a, struct slice b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++)
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    return true;
}

bool slice_ends_with(struct slice slice, struct slice suffix)
{
    return slice.length >= suffix.length &&
           slice_equal(slice_after(slice, slice.length - suffix.length), suffix);
}

bool slice_ends_with_nocase(struct slice slice, const char *suffix)
{
    return slice.length >= strlen(suffix) &&
           slice_is_nocase(slice_after(slice, slice.length - strlen(suffix)), suffix);
}

bool slice_contains(struct slice slice, struct slice part)
{
    return part.length == 0 || (slice.length >= part.length &&
                                memmem(slice.data, slice.length, part.data, part.length));
}

size_t slice_search(struct slice slice, struct slice part)
{
    const char *found =
        slice.length ? memmem(slice.data, slice.length, part.data, part.length) : NULL;
    return found ? (size_t)(found - slice.data) : slice.length;
}

size_t slice_count(struct slice slice, char byte)
{
    size_t count = 0;
    for (size_t i = 0; i < slice.length; i++)
        count += slice.data[i] == byte;
    return count;
}

bool slice_is_made_of(struct slice slice, const char *others)
{
    for (size_t i = 0; i < slice.length; i++)
        if (!ascii_is_alnum(slice.data[i]) && !slice_has(slice_of(others), slice.data[i]))
            return false;
    return true;
}

bool slice_skip(struct slice *slice, struct slice prefix)
{
    if (!slice_starts_with(*slice, prefix))
        return false;
    *slice = slice_after(*slice, prefix.length);
    return true;
}

bool slice_chop(struct slice *slice, struct slice suffix)
{
    if (!slice_ends_with(*slice, suffix))
        return false;
    slice->length -= suffix.length;
    return true;
}

struct slice slice_without_line_end(struct slice slice)
{
    slice_chop(&slice, SLICE("\n"));
    slice_chop(&slice, SLICE("\r"));
    return slice;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

struct slice slice_trim(struct slice slice)
{
    while (slice.length && is_blank(slice.data[0]))
        slice = slice_after(slice, 1);
    while (slice.length && is_blank(slice.data[slice.length - 1]))
        slice.length--;
    return slice;
}

bool slice_next_back(struct slice *rest, char separator, struct slice *item)
{
    if (!rest->data)
        return false;
    const char *found = memrchr(rest->data, separator, rest->length);
    if (found) {
        size_t at = (size_t)(found - rest->data);
        *item = slice_after(*rest, at + 1);
        rest->length = at;
    } else {
        *item = *rest;
        *rest = (struct slice){0};
    }
    return true;
}

bool slice_lists(struct slice list, char separator, struct slice wanted)
{
    for (struct slice item; slice_next(&list, separator, &item);)
        if (slice_equal(item, wanted))
            return true;
    return false;
}

bool slice_to_number(struct slice slice, uint64_t max, uint64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < slice.length; i++) {
        if (!ascii_is_digit(slice.data[i]) || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, slice.data[i] - '0', &value) || value > max)
            return false;
    }
    *number = value;
    return slice.length > 0;
}

char *slice_to_string(struct slice slice)
{
    char *string = allocate(slice.length + 1);
    if (slice.length)
        memcpy(string, slice.data, slice.length);
    return string;
}
