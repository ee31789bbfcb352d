/* Writes audit records: one flat JSON object to a line, whatever bytes its values hold. */
#pragma once

#include "common/text.h"

/* Opens the object, with the fields that every record has. */
void json_line_begin(struct buffer *out, int64_t time, uint64_t id, const char *kind);

/* Keys need no escaping. These are inline so that a literal key is copied as a constant. */
static ALWAYS_INLINE void json_line_key(struct buffer *out, const char *key)
{
    size_t length = strlen(key);
    char *next = buffer_reserve(out, length + 4);
    next = mempcpy(next, ",\"", 2);
    next = mempcpy(next, key, length);
    mempcpy(next, "\":", 2);
    buffer_commit(out, length + 4);
}

/* An empty or NULL value is left out. */
static ALWAYS_INLINE void json_line_text(struct buffer *out, const char *key, struct slice value)
{
    if (value.length) {
        json_line_key(out, key);
        text_add_json(out, value);
    }
}

static ALWAYS_INLINE void json_line_string(struct buffer *out, const char *key, const char *value)
{
    if (value)
        json_line_text(out, key, slice_of(value));
}

static ALWAYS_INLINE void json_line_number(struct buffer *out, const char *key, uint64_t value)
{
    json_line_key(out, key);
    buffer_add_number(out, value);
}

void json_line_end(struct buffer *out);
