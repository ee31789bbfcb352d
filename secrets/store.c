#include "secrets/store.h"

#include "common/file.h"
#include "common/home.h"

#define KEY_PURPOSE "eclusa store"

static const struct seal_format store_format = {
    .magic = {'e', 'c', 'l', 'u', 's', 'a', '-', 'S'},
    .version = 1,
    .size_max = STORE_SIZE_MAX,
    .unsealable = "it is damaged, or comes from another home; restore it from a backup",
};

static char *store_path(const char *home)
{
    return string_format("%s/" STORE_FILE, home);
}

bool store_read(const char *home, const struct keyring *keyring, struct secrets *secrets,
                struct error *error)
{
    CLEANUP(string_free) char *path = store_path(home);
    if (!file_exists(path))
        return true;

    CLEANUP(cipher_key_wipe) struct cipher_key key;
    SECRET_BUFFER(contents);
    keyring_derive_key(keyring, KEY_PURPOSE, &key);
    if (!seal_read(path, &store_format, &key, &contents, error))
        return false;

    return secrets_import_all(secrets, buffer_slice(&contents)) ||
           fail(error, "%s holds a record that this eclusa cannot read", path);
}

bool store_write(const char *home, const struct keyring *keyring, const struct secrets *secrets,
                 struct error *error)
{
    SECRET_BUFFER(contents);
    secrets_export_all(secrets, &contents);

    CLEANUP(string_free) char *path = store_path(home);
    CLEANUP(cipher_key_wipe) struct cipher_key key;
    keyring_derive_key(keyring, KEY_PURPOSE, &key);
    return seal_write(path, &store_format, &key, buffer_slice(&contents), error);
}
