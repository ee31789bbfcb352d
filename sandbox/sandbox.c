#include "sandbox/sandbox.h"

#include "common/clock.h"
#include "common/text.h"
#include "common/wire.h"

#include <stdio.h>
#include <stdlib.h>

/* The flags of a record. */
#define NEEDS_BOTH 1
#define IS_DECLARED 2

struct sandbox *sandbox_new(const char *name, const char *profile)
{
    struct sandbox *sandbox = allocate(sizeof *sandbox);
    snprintf(sandbox->name, sizeof sandbox->name, "%s", name);
    snprintf(sandbox->profile, sizeof sandbox->profile, "%s", profile);
    sandbox->created = clock_wall();
    sandbox->expires = NEVER;

    char bytes[SANDBOX_PASSWORD_LENGTH / 2];
    SECRET_BUFFER(password);
    random_fill(bytes, sizeof bytes);
    text_add_hex(&password, SLICE_OF_BYTES(bytes));
    memcpy(sandbox->password, password.data, SANDBOX_PASSWORD_LENGTH);
    explicit_bzero(bytes, sizeof bytes);
    return sandbox;
}

void sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    secrets_clear(&sandbox->secrets);
    explicit_bzero(sandbox->password, sizeof sandbox->password);
    free(sandbox->listener);
    free(sandbox->declared_in);
    buffer_free(&sandbox->limits);
    free(sandbox);
}

static void put_sources(const struct sandbox *sandbox, struct buffer *out)
{
    wire_put_number(out, sandbox->source_count, 1);
    for (size_t i = 0; i < sandbox->source_count; i++) {
        BUFFER_PUSH(out, sandbox->sources[i].first);
        wire_put_number(out, sandbox->sources[i].bits, 1);
    }
}

static void put_limits(const struct sandbox *sandbox, struct buffer *out)
{
    wire_put_number(out, BUFFER_COUNT(&sandbox->limits, struct limit), 4);
    BUFFER_FOREACH(struct limit, limit, &sandbox->limits) {
        wire_put_number(out, limit->measure, 1);
        wire_put_number(out, limit->period, 1);
        wire_put_number(out, (uint64_t)limit->most, 8);
    }
}

static void put_terms(const struct sandbox *sandbox, struct buffer *out)
{
    wire_put(out, slice_of(sandbox->profile));
    wire_put(out, slice_of(sandbox->group));
    wire_put(out, slice_of(sandbox->listener ? sandbox->listener : ""));
    put_sources(sandbox, out);
    put_limits(sandbox, out);
}

bool sandbox_same_terms(const struct sandbox *a, const struct sandbox *b)
{
    SCOPED_BUFFER(first);
    SCOPED_BUFFER(second);
    put_terms(a, &first);
    put_terms(b, &second);
    return slice_equal(buffer_slice(&first), buffer_slice(&second));
}

void sandbox_export(const struct sandbox *sandbox, struct buffer *out)
{
    wire_put(out, slice_of(sandbox->name));
    wire_put(out, slice_of(sandbox->profile));
    wire_put(out, slice_of(sandbox->group));
    wire_put(out, slice_of(sandbox->password));
    wire_put(out, slice_of(sandbox->listener ? sandbox->listener : ""));
    wire_put_number(out, (uint64_t)sandbox->created, 8);
    wire_put_number(out, (uint64_t)sandbox->expires, 8);
    wire_put_number(out, (uint64_t)sandbox->spared_from, 8);
    wire_put_number(out, sandbox->paused, 1);
    wire_put_number(
        out, (sandbox->needs_both ? NEEDS_BOTH : 0) | (sandbox->declared_in ? IS_DECLARED : 0), 1);
    put_sources(sandbox, out);
    if (sandbox->declared_in) {
        wire_put(out, slice_of(sandbox->declared_in));
        put_limits(sandbox, out);
    }
    secrets_export_all(&sandbox->secrets, out);
}

/* `out` is all zeroes. */
static void take_text(struct cursor *cursor, char *out, size_t size)
{
    struct slice text = cursor_take(cursor);
    if (text.length >= size)
        cursor->broken = true;
    else if (text.length)
        memcpy(out, text.data, text.length);
}

static void take_declaration(struct cursor *cursor, struct sandbox *sandbox)
{
    sandbox->declared_in = slice_to_string(cursor_take(cursor));
    for (uint64_t left = cursor_number(cursor, 4); left && !cursor->broken; left--) {
        struct limit limit;
        limit.measure = (enum measure)cursor_number(cursor, 1);
        limit.period = (enum period)cursor_number(cursor, 1);
        limit.most = (int64_t)cursor_number(cursor, 8);
        cursor->broken |= limit.measure >= MEASURE_COUNT || limit.period >= PERIOD_COUNT;
        BUFFER_PUSH(&sandbox->limits, limit);
    }
}

struct sandbox *sandbox_import(struct slice record)
{
    CLEANUP(sandbox_free_at) struct sandbox *sandbox = allocate(sizeof *sandbox);
    struct cursor cursor = {record, false};
    take_text(&cursor, sandbox->name, sizeof sandbox->name);
    take_text(&cursor, sandbox->profile, sizeof sandbox->profile);
    take_text(&cursor, sandbox->group, sizeof sandbox->group);
    take_text(&cursor, sandbox->password, sizeof sandbox->password);
    struct slice listener = cursor_take(&cursor);
    sandbox->listener = listener.length ? slice_to_string(listener) : NULL;
    sandbox->created = (int64_t)cursor_number(&cursor, 8);
    sandbox->expires = (int64_t)cursor_number(&cursor, 8);
    sandbox->spared_from = (int64_t)cursor_number(&cursor, 8);
    sandbox->paused = cursor_number(&cursor, 1);
    uint64_t flags = cursor_number(&cursor, 1);
    sandbox->needs_both = flags & NEEDS_BOTH;

    sandbox->source_count = (size_t)cursor_number(&cursor, 1);
    cursor.broken |= sandbox->source_count > SANDBOX_SOURCES_MAX;
    for (size_t i = 0; !cursor.broken && i < sandbox->source_count; i++) {
        struct range *source = &sandbox->sources[i];
        cursor_copy(&cursor, &source->first, sizeof source->first);
        source->bits = (uint8_t)cursor_number(&cursor, 1);
        cursor.broken |= source->bits > 128;
    }
    if (flags & IS_DECLARED)
        take_declaration(&cursor, sandbox);
    bool whole = !cursor.broken && strlen(sandbox->password) == SANDBOX_PASSWORD_LENGTH &&
                 secrets_import_all(&sandbox->secrets, cursor.rest);
    return whole ? TAKE(sandbox) : NULL;
}
