#include "common/pattern.h"
#include "common/wire.h"
#include "secrets/aws_keys.h"
#include "secrets/value.h"

#include <assert.h>
#include <stdlib.h>

/* A shorter value could be part of any text by chance. */
#define TELLING_LENGTH 8

/* Every slice points into the record. */
struct held {
    struct secret secret;
    struct slice value;
    struct source_login login;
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

static void encode_source(const struct source *source, struct source_login login,
                          struct buffer *out)
{
    wire_put_number(out, source->kind, 1);
    wire_put(out, source->where);
    wire_put(out, source->who);
    wire_put(out, source->what);
    wire_put_number(out, source->key_in_form, 1);
    wire_put_number(out, (uint64_t)source->refresh, 8);
    wire_put_number(out, (uint64_t)source->timeout, 8);
    wire_put_number(out, (uint64_t)source->until, 8);
    wire_put_number(out, (uint64_t)source->since, 8);
    wire_put(out, login.key);
    wire_put(out, login.refresh_token);
    if (source->key_file.length)
        wire_put(out, source->key_file);
}

static bool decode_source(struct cursor *cursor, struct source *source, struct source_login *login)
{
    source->kind = (enum source_kind)cursor_number(cursor, 1);
    source->where = cursor_take(cursor);
    source->who = cursor_take(cursor);
    source->what = cursor_take(cursor);
    source->key_in_form = cursor_number(cursor, 1);
    source->refresh = (int64_t)cursor_number(cursor, 8);
    source->timeout = (int64_t)cursor_number(cursor, 8);
    source->until = (int64_t)cursor_number(cursor, 8);
    source->since = (int64_t)cursor_number(cursor, 8);
    login->key = cursor_take(cursor);
    login->refresh_token = cursor_take(cursor);
    if (cursor_has_more(cursor))
        source->key_file = cursor_take(cursor);
    return source->kind > SOURCE_NONE && source->kind < SOURCE_KIND_COUNT &&
           (source->kind != SOURCE_COMMAND || slice_ends_with(source->where, SLICE("\0")));
}

/* All but the source. The last two fields are left out if they are zero and no source follows. */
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
    if (secret->expires || secret->cut || secret->source.kind) {
        wire_put_number(out, (uint64_t)secret->expires, 8);
        wire_put_number(out, (uint64_t)secret->cut, 8);
    }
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
    if (cursor_has_more(&cursor)) {
        secret->expires = (int64_t)cursor_number(&cursor, 8);
        secret->cut = (int64_t)cursor_number(&cursor, 8);
    }
    if (cursor_has_more(&cursor) && !decode_source(&cursor, &secret->source, &held->login))
        return false;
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

void secrets_put(struct secrets *secrets, const struct secret *secret, struct slice value,
                 struct source_login login)
{
    SECRET_BUFFER(record);
    encode(secret, value, &record);
    if (secret->source.kind)
        encode_source(&secret->source, login, &record);
    if (!secrets_import(secrets, buffer_slice(&record)))
        abort();
}

void secrets_copy(struct secrets *secrets, const struct secret *secret)
{
    secrets_put(secrets, secret, secret_value(secret), secret_login(secret));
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
    encode(secret, secret_value(secret), out);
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

static bool appears_in(struct slice value, struct slice text)
{
    return value.length < TELLING_LENGTH ? value.length && slice_equal(text, value)
                                         : slice_contains(text, value);
}

/* The key's ID only names it, and outside AWS it is often a user's name. */
static bool aws_keys_appear_in(struct slice value, struct slice text)
{
    CLEANUP(aws_keys_free) struct aws_keys keys;
    return aws_keys_read(value, &keys, &(struct error){{0}}) &&
           (appears_in(buffer_slice(&keys.parts[AWS_SECRET_KEY]), text) ||
            appears_in(buffer_slice(&keys.parts[AWS_SESSION_TOKEN]), text));
}

bool secrets_appear_in(const struct secrets *secrets, struct slice text)
{
    SECRETS_FOREACH(secret, secrets) {
        struct source_login login = secret_login(secret);
        if (appears_in(secret_value(secret), text) || appears_in(login.key, text) ||
            appears_in(login.refresh_token, text) ||
            (secret_signs(secret) && aws_keys_appear_in(secret_value(secret), text)))
            return true;
    }
    return false;
}

struct slice secret_value(const struct secret *secret)
{
    return holder(secret)->value;
}

struct source_login secret_login(const struct secret *secret)
{
    return holder(secret)->login;
}

bool secret_is_usable(const struct secret *secret, int64_t now)
{
    return secret_value(secret).length && (!secret->expires || now < secret->expires);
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
