#include "common/pattern.h"
#include "common/wire.h"
#include "secrets/value.h"

#include <assert.h>
#include <stdlib.h>

/* A shorter value could be part of any text by chance. */
#define TELLING_LENGTH 8

/* Every slice points into the record. */
struct held {
    struct secret secret;
    struct slice value;
    struct buffer record, bindings;
    struct table_entry entry;
};

static const struct held *holder(const struct secret *secret)
{
    return CONTAINER_OF(secret, const struct held, secret);
}

static void free_held(struct table_entry *entry)
{
    struct held *held = CONTAINER_OF(entry, struct held, entry);
    buffer_free(&held->record);
    buffer_free(&held->bindings);
    free(held);
}

static void encode(const struct secret *secret, struct slice value, struct buffer *out)
{
    wire_put(out, secret->name);
    wire_put(out, secret->service);
    wire_put(out, secret->variables);
    wire_put(out, secret->placeholder);
    wire_put_number(out, secret->version, 4);
    wire_put_number(out, (uint64_t)secret->updated, 8);
    wire_put_number(out, secret->binding_count, 4);
    for (size_t i = 0; i < secret->binding_count; i++) {
        wire_put(out, secret->bindings[i].host);
        wire_put_number(out, secret->bindings[i].form.kind, 1);
        wire_put(out, secret->bindings[i].form.text);
    }
    wire_put(out, value);
}

static bool decode(struct held *held)
{
    struct secret *secret = &held->secret;
    struct cursor cursor = {buffer_slice(&held->record), false};
    secret->name = cursor_take(&cursor);
    secret->service = cursor_take(&cursor);
    secret->variables = cursor_take(&cursor);
    secret->placeholder = cursor_take(&cursor);
    secret->version = (uint32_t)cursor_number(&cursor, 4);
    secret->updated = (int64_t)cursor_number(&cursor, 8);
    secret->binding_count = (size_t)cursor_number(&cursor, 4);
    for (size_t i = 0; i < secret->binding_count; i++) {
        struct binding binding;
        struct error error;
        binding.host = cursor_take(&cursor);
        binding.form.kind = (enum form_kind)cursor_number(&cursor, 1);
        binding.form.text = cursor_take(&cursor);
        if (!form_check(binding.form, &error))
            return false;
        BUFFER_PUSH(&held->bindings, binding);
    }
    secret->bindings = BUFFER_ITEMS(&held->bindings, struct binding);
    held->value = cursor_take(&cursor);
    return cursor_finished(&cursor) && secret->placeholder.length && secret->binding_count;
}

bool secrets_import(struct secrets *secrets, struct slice record)
{
    struct held *held = allocate(sizeof *held);
    held->record.secret = true;
    buffer_add(&held->record, record);
    if (!decode(held)) {
        free_held(&held->entry);
        return false;
    }
    secrets_remove(secrets, held->secret.name);
    table_insert(&secrets->by_name, &held->entry, held->secret.name);
    return true;
}

void secrets_put(struct secrets *secrets, const struct secret *secret, struct slice value)
{
    SECRET_BUFFER(record);
    encode(secret, value, &record);
    if (!secrets_import(secrets, buffer_slice(&record)))
        abort();
}

void secrets_copy(struct secrets *secrets, const struct secret *secret)
{
    secrets_put(secrets, secret, secret_value(secret));
}

void secrets_assign(struct secrets *secrets, const struct secrets *other)
{
    secrets_clear(secrets);
    SECRETS_FOREACH(secret, other)
        secrets_copy(secrets, secret);
}

void secret_export(const struct secret *secret, struct buffer *out)
{
    assert(out->secret);
    buffer_add(out, buffer_slice(&holder(secret)->record));
}

void secrets_export_all(const struct secrets *secrets, struct buffer *out)
{
    assert(out->secret);
    SECRETS_FOREACH(secret, secrets)
        wire_put(out, buffer_slice(&holder(secret)->record));
}

bool secrets_import_all(struct secrets *secrets, struct slice records)
{
    for (struct cursor cursor = {records, false}; cursor_has_more(&cursor);) {
        if (!secrets_import(secrets, cursor_take(&cursor))) {
            secrets_clear(secrets);
            return false;
        }
    }
    return true;
}

bool secrets_appear_in(const struct secrets *secrets, struct slice text)
{
    SECRETS_FOREACH(secret, secrets) {
        struct slice value = secret_value(secret);
        if (value.length < TELLING_LENGTH ? slice_equal(text, value) : slice_contains(text, value))
            return true;
    }
    return false;
}

struct slice secret_value(const struct secret *secret)
{
    return holder(secret)->value;
}

bool secret_same(const struct secret *a, const struct secret *b)
{
    return slice_equal(buffer_slice(&holder(a)->record), buffer_slice(&holder(b)->record));
}

const struct binding *secret_binding(const struct secret *secret, const struct host *host)
{
    const struct binding *found = NULL;
    for (size_t i = 0; i < secret->binding_count; i++) {
        if (slice_equal(secret->bindings[i].host, host_name(host)))
            return &secret->bindings[i];
        if (!found && host_pattern_matches(secret->bindings[i].host, host))
            found = &secret->bindings[i];
    }
    return found;
}

static const struct secret *secret_at(const struct table_entry *entry)
{
    return entry ? &CONTAINER_OF(entry, const struct held, entry)->secret : NULL;
}

const struct secret *secrets_find(const struct secrets *secrets, struct slice name)
{
    const struct secret *own = secret_at(table_find(&secrets->by_name, name));
    return own || !secrets->beneath ? own : secrets_find(secrets->beneath, name);
}

const struct secret *secrets_next(const struct secrets *secrets, const struct secret *previous)
{
    return secret_at(previous ? table_newer(&holder(previous)->entry)
                              : table_oldest(&secrets->by_name));
}

bool secrets_remove(struct secrets *secrets, struct slice name)
{
    struct table_entry *entry = table_find(&secrets->by_name, name);
    if (!entry)
        return false;
    table_remove(&secrets->by_name, entry);
    free_held(entry);
    return true;
}

void secrets_clear(struct secrets *secrets)
{
    table_clear(&secrets->by_name, free_held);
}
