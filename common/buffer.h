/*
 * A growable queue of bytes: appended at the end, consumed from the front. All zeroes is an empty
 * buffer. Appending may move the bytes, which invalidates slices of them; consuming does not.
 *
 * Whoever fills a buffer from outside enforces that input's own limit. BUFFER_MAX is the backstop.
 */
#pragma once

#include "common/slice.h"

#define BUFFER_MAX (1024 * MIB)

struct buffer {
    char *data;
    size_t start, end, capacity;
    bool secret; /* use locked memory, and wipe it whenever it is given up */
};

/* Declare an empty buffer that is freed at the end of its scope. */
#define SCOPED_BUFFER(name) CLEANUP(buffer_free) struct buffer name = {0}
#define SECRET_BUFFER(name) CLEANUP(buffer_free) struct buffer name = {.secret = true}

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return buffer->data ? (struct slice){buffer->data + buffer->start, buffer_length(buffer)}
                        : SLICE("");
}

void buffer_make_room(struct buffer *buffer, size_t size);

/* Returns room for `size` more bytes; `buffer_commit` then says how many were written there. */
static inline char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (!buffer->data || buffer->capacity - buffer->end < size)
        buffer_make_room(buffer, size);
    return buffer->data + buffer->end;
}

static inline void buffer_commit(struct buffer *buffer, size_t size)
{
    buffer->end += size;
}

static inline void buffer_add_bytes(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size) {
        memcpy(buffer_reserve(buffer, size), bytes, size);
        buffer_commit(buffer, size);
    }
}

static inline void buffer_add(struct buffer *buffer, struct slice slice)
{
    buffer_add_bytes(buffer, slice.data, slice.length);
}

static inline void buffer_add_string(struct buffer *buffer, const char *string)
{
    buffer_add(buffer, slice_of(string));
}

static inline void buffer_add_char(struct buffer *buffer, char c)
{
    buffer_add_bytes(buffer, &c, 1);
}

static inline void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->start += SMALLER(size, buffer_length(buffer));
}

/* Keeps only the first `length` bytes. */
void buffer_truncate(struct buffer *buffer, size_t length);

void buffer_add_number(struct buffer *buffer, uint64_t number);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* The contents with a NUL after them, valid until the next append. */
const char *buffer_string(struct buffer *buffer);

void buffer_release(struct buffer *buffer);

/* Releases the memory. The buffer is then empty, and can be used again. */
static inline void buffer_free(struct buffer *buffer)
{
    if (buffer->data)
        buffer_release(buffer);
}

/* A buffer also serves as a growable array of `type`, if nothing is consumed from it. */
#define BUFFER_PUSH(buffer, item) buffer_add_bytes(buffer, &(item), sizeof(item))
#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->data)
#define BUFFER_COUNT(buffer, type) (buffer_length(buffer) / sizeof(type))

/* Over such an array, which must not grow meanwhile. */
#define BUFFER_FOREACH(type, each, buffer)        \
    for (type *each = BUFFER_ITEMS(buffer, type); \
         each && each < BUFFER_ITEMS(buffer, type) + BUFFER_COUNT(buffer, type); each++)
