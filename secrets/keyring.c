#include "secrets/keyring.h"

#include "common/file.h"
#include "common/home.h"

#include <openssl/core_names.h>
#include <openssl/kdf.h>
#include <openssl/params.h>
#include <stdlib.h>

static const struct seal_format home_key_format = {
    .magic = {'e', 'c', 'l', 'u', 's', 'a', '-', 'K'},
    .version = 1,
    .size_max = 4 * KIB,
    .unsealable = "the master key is the wrong key for this home, or the file is damaged; "
                  "check --key-file and ECLUSA_KEY_FILE",
};

/* The files that a new home key would make unreadable. */
static const char *const dependants[] = {STORE_FILE, CA_KEY_FILE, SANDBOXES_DIRECTORY};

static bool check_home_is_new(const char *home, const char *path, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(dependants); i++) {
        CLEANUP(string_free) char *dependant = string_format("%s/%s", home, dependants[i]);
        /* Looking for the key last, since another process may be making all of them just now. */
        if (file_exists(dependant) && !file_exists(path))
            return fail(error, "%s is missing, and %s needs it; restore it from a backup", path,
                        dependant);
    }
    return true;
}

bool keyring_prepare(const char *home, const char *master_key_file, struct error *error)
{
    return directory_make(home, error) && master_key_provide(master_key_file, error);
}

static bool make_keys(const char *home, const char *path, struct master_key *master,
                      struct error *error)
{
    if (!check_home_is_new(home, path, error) || !keyring_prepare(home, master->path, error) ||
        !master_key_open(master, error))
        return false;

    CLEANUP(descriptor_close) int lock = directory_lock(home, error);
    if (lock < 0)
        return false;
    CLEANUP(cipher_key_wipe) struct cipher_key fresh;
    random_fill(&fresh, sizeof fresh);
    return file_exists(path) || seal_write(path, &home_key_format, master_key_newest(master),
                                           SLICE_OF_BYTES(fresh), error);
}

bool keyring_exists(const char *home)
{
    struct error ignored;
    CLEANUP(string_free) char *path = string_format("%s/" HOME_KEY_FILE, home);
    return file_exists(path) || !check_home_is_new(home, path, &ignored);
}

static bool unwrap(struct keyring *keyring, const char *path, struct slice sealed,
                   const struct master_key *master, struct error *error)
{
    SECRET_BUFFER(contents);
    BUFFER_FOREACH(const struct cipher_key, key, &master->keys) {
        if (!seal_decrypt(path, &home_key_format, key, sealed, &contents, error))
            continue;
        if (buffer_length(&contents) != KEY_SIZE)
            return fail(error, "%s is damaged; restore it from a backup", path);
        memcpy(keyring->home_key.bytes, contents.data, KEY_SIZE);
        keyring->is_open = true;
        keyring->is_behind = key != master_key_newest(master);
        error->message[0] = '\0';
        return true;
    }
    return false;
}

bool keyring_open(struct keyring *keyring, const char *home, struct master_key *master,
                  struct error *error)
{
    CLEANUP(string_free) char *path = string_format("%s/" HOME_KEY_FILE, home);
    if (!file_exists(path) && !make_keys(home, path, master, error))
        return false;
    if (!file_exists(master->path))
        return fail(error,
                    "the master key %s is missing, and %s needs it; restore it, or name it with "
                    "--key-file or ECLUSA_KEY_FILE",
                    master->path, home);

    /* In the opposite order to a rekey's writes, so that one under way does no harm. */
    SCOPED_BUFFER(sealed);
    return file_read(path, home_key_format.size_max, &sealed, error) &&
           master_key_open(master, error) &&
           unwrap(keyring, path, buffer_slice(&sealed), master, error);
}

bool keyring_rewrap(const struct keyring *keyring, const char *home,
                    const struct master_key *master, struct error *error)
{
    CLEANUP(string_free) char *path = string_format("%s/" HOME_KEY_FILE, home);
    CLEANUP(descriptor_close) int lock = directory_lock(home, error);
    return lock >= 0 && seal_write(path, &home_key_format, master_key_newest(master),
                                   SLICE_OF_BYTES(keyring->home_key), error);
}

void keyring_wipe(struct keyring *keyring)
{
    explicit_bzero(keyring, sizeof *keyring);
}

static void derive(const struct keyring *keyring, const char *purpose, void *out, size_t size)
{
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, (char *)"SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)&keyring->home_key, KEY_SIZE),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)purpose, strlen(purpose)),
        OSSL_PARAM_construct_end(),
    };
    EVP_KDF *hkdf = allocated(EVP_KDF_fetch(NULL, "HKDF", NULL));
    EVP_KDF_CTX *context = allocated(EVP_KDF_CTX_new(hkdf));
    if (EVP_KDF_derive(context, out, size, parameters) != 1)
        abort(); /* with these parameters, only for want of memory */
    EVP_KDF_CTX_free(context);
    EVP_KDF_free(hkdf);
}

void keyring_derive_key(const struct keyring *keyring, const char *purpose, struct cipher_key *key)
{
    derive(keyring, purpose, key->bytes, KEY_SIZE);
}

void keyring_derive_text(const struct keyring *keyring, const char *purpose, size_t length,
                         struct buffer *out)
{
    static const char alphabet[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    char *text = buffer_reserve(out, length);
    derive(keyring, purpose, text, length);
    for (size_t i = 0; i < length; i++)
        text[i] = alphabet[(uint8_t)text[i] % (sizeof alphabet - 1)];
    buffer_commit(out, length);
}
