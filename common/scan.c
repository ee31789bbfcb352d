#include "common/scan.h"

#include <endian.h>

typedef uint8_t block __attribute__((vector_size(16)));

/* A class gives all ones for each byte that belongs to it. The digit 0 belongs to none. */
typedef block byte_class(block bytes);

static inline block controls(block bytes)
{
    return (block)((bytes < ' ') | (bytes == 0x7f));
}

static inline block json_escapes(block bytes)
{
    return (block)((bytes < ' ') | (bytes >= 0x7f) | (bytes == '"') | (bytes == '\\'));
}

static inline size_t find_in_block(const char *start, byte_class *class)
{
    block bytes;
    uint64_t halves[2];
    memcpy(&bytes, start, sizeof bytes);
    bytes = class(bytes);
    memcpy(halves, &bytes, sizeof halves);
    return halves[0]   ? (size_t)__builtin_ctzll(le64toh(halves[0])) / 8
           : halves[1] ? (size_t)__builtin_ctzll(le64toh(halves[1])) / 8 + 8
                       : sizeof bytes;
}

static ALWAYS_INLINE size_t find(struct slice text, byte_class *class)
{
    if (text.length < sizeof(block)) {
        char padded[sizeof(block)];
        memset(padded, '0', sizeof padded);
        if (text.length)
            memcpy(padded, text.data, text.length);
        size_t found = find_in_block(padded, class);
        return SMALLER(found, text.length);
    }
    /* The last block overlaps the one before, so that nothing past the end is read. */
    size_t last = text.length - sizeof(block);
    for (size_t at = 0;; at = SMALLER(at + sizeof(block), last)) {
        size_t found = find_in_block(text.data + at, class);
        if (found < sizeof(block) || at == last)
            return at + found;
    }
}

size_t scan_for_control(struct slice text)
{
    return find(text, controls);
}

size_t scan_for_json_escape(struct slice text)
{
    return find(text, json_escapes);
}
