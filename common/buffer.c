#include "common/buffer.h"

#include "common/locked.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define FIRST_CAPACITY ((size_t)512)

/* Queues are freed whenever they empty. With few sizes, one's block fits the next. */
static size_t usual_capacity(size_t least)
{
    if (least >= KIB && least <= 4 * KIB)
        return 4 * KIB;
    return least >= 48 * KIB && least <= 68 * KIB ? 68 * KIB : least;
}

void buffer_make_room(struct buffer *buffer, size_t size)
{
    size_t length = buffer_length(buffer);
    if (size > BUFFER_MAX - length)
        abort();

    /* Sliding is worth it only when it wins as much room as it moves bytes. */
    if (buffer->data && !buffer->secret && length + size <= buffer->capacity &&
        buffer->start >= length) {
        memmove(buffer->data, buffer->data + buffer->start, length);
    } else {
        size_t capacity = LARGER(length + LARGER(size, length), FIRST_CAPACITY);
        char *data = buffer->secret ? locked_take(&capacity) : NULL;
        if (!data) {
            capacity = usual_capacity(capacity);
            data = allocated(malloc(capacity));
        }
        if (length)
            memcpy(data, buffer_slice(buffer).data, length);
        buffer_free(buffer);
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->start = 0;
    buffer->end = length;
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    if (length >= buffer_length(buffer))
        return;
    if (buffer->secret)
        explicit_bzero(buffer->data + buffer->start + length, buffer_length(buffer) - length);
    buffer->end = buffer->start + length;
}

void buffer_add_number(struct buffer *buffer, uint64_t number)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    buffer_add_bytes(buffer, digits + first, sizeof digits - first);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = 128;;) {
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(buffer_reserve(buffer, room), room, format, arguments);
        va_end(arguments);
        if (length < 0)
            abort();
        if ((size_t)length < room) {
            buffer_commit(buffer, (size_t)length);
            return;
        }
        room = (size_t)length + 1;
    }
}

const char *buffer_string(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data + buffer->start;
}

void buffer_release(struct buffer *buffer)
{
    if (buffer->secret)
        explicit_bzero(buffer->data, buffer->end);
    if (!locked_return(buffer->data, buffer->capacity))
        free(buffer->data);
    *buffer = (struct buffer){.secret = buffer->secret};
}
