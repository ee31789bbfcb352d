/* The secret store: the input as its file, and as what a sound seal holds. */
#include "secrets/store.h"

#include "common/home.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/scratch.h"

#define FUZZ_RUNS 5000

static const struct keyring keyring = {.is_open = true};

static bool opens(struct slice file, struct secrets *secrets)
{
    struct error error = {{0}};
    free(scratch_write(STORE_FILE, file));
    bool opened = store_read(scratch_folder(), &keyring, secrets, &error);
    REQUIRE(opened || (error.message[0] && !secrets_next(secrets, NULL)));
    return opened;
}

/* As docs/secrets.md has it. */
static void seal(struct slice contents, struct buffer *file)
{
    static const struct seal_format format = {{'e', 'c', 'l', 'u', 's', 'a', '-', 'S'}, 1};
    struct cipher_key key;
    keyring_derive_key(&keyring, "eclusa store", &key);
    REQUIRE(seal_encrypt("the store", &format, &key, contents, file, &(struct error){{0}}));
}

static bool same_source(const struct source *a, const struct source *b)
{
    return a->kind == b->kind && slice_equal(a->where, b->where) && slice_equal(a->who, b->who) &&
           slice_equal(a->what, b->what) && slice_equal(a->key_file, b->key_file) &&
           a->key_in_form == b->key_in_form && a->refresh == b->refresh &&
           a->timeout == b->timeout && a->until == b->until && a->since == b->since;
}

/* A copy is written afresh from the fields, and a worker's has no source. */
static void check_copies(const struct secret *secret)
{
    CLEANUP(secrets_clear) struct secrets copies = {0}, workers = {0};
    SECRET_BUFFER(record);
    SECRET_BUFFER(again);
    secrets_copy(&copies, secret);
    const struct secret *copy = secrets_find(&copies, secret->name);
    REQUIRE(copy && same_source(&copy->source, &secret->source));
    REQUIRE(copy->expires == secret->expires && copy->cut == secret->cut);
    secret_export(secret, &record);
    secret_export(copy, &again);
    REQUIRE(slice_equal(buffer_slice(&record), buffer_slice(&again)));
    REQUIRE(secrets_import(&workers, buffer_slice(&record)));
    REQUIRE(secrets_next(&workers, NULL)->source.kind == SOURCE_NONE);

    for (size_t i = 0; i < secret->binding_count; i++)
        if (secret->bindings[i].form.kind != FORM_AWS)
            form_render(secret->bindings[i].form, secret->placeholder, &again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = fuzz_slice(data, size);
    struct dice dice = dice_of(input);
    CLEANUP(secrets_clear) struct secrets secrets = {0}, again = {0};
    SCOPED_BUFFER(file);
    REQUIRE(!opens(input, &secrets));
    seal(input, &file);
    if (!opens(buffer_slice(&file), &secrets))
        return 0;

    file.data[dice_roll(&dice, buffer_length(&file))] ^= (char)(1 << dice_roll(&dice, 7));
    REQUIRE(!opens(buffer_slice(&file), &again));

    SECRET_BUFFER(written);
    secrets_export_all(&secrets, &written);
    REQUIRE(secrets_import_all(&again, buffer_slice(&written)));
    REQUIRE(again.by_name.count == secrets.by_name.count);
    SECRETS_FOREACH(secret, &secrets) {
        REQUIRE(secret_same(secret, secrets_find(&again, secret->name)));
        check_copies(secret);
    }
    return 0;
}
