#include "secrets/seal.h"

#include "common/file.h"
#include "common/wire.h"

#include <openssl/evp.h>

#define HEADER_SIZE 12 /* the magic and the version */
#define NONCE_SIZE 12
#define TAG_SIZE 16
#define OVERHEAD (HEADER_SIZE + NONCE_SIZE + TAG_SIZE)

DEFINE_CLEANUP(EVP_CIPHER_CTX, EVP_CIPHER_CTX_free)

enum direction {
    DECRYPT,
    ENCRYPT,
};

void cipher_key_wipe(struct cipher_key *key)
{
    explicit_bzero(key, sizeof *key);
}

/* `file` starts with the header and the nonce. Encrypting fills `tag`; decrypting checks it. */
static bool run_cipher(enum direction direction, const struct cipher_key *key, const char *file,
                       struct slice input, char *output, uint8_t tag[TAG_SIZE])
{
    CLEANUP(EVP_CIPHER_CTX_free_at) EVP_CIPHER_CTX *context = allocated(EVP_CIPHER_CTX_new());
    const uint8_t *header = (const uint8_t *)file, *nonce = header + HEADER_SIZE;
    int length;
    return EVP_CipherInit_ex2(context, EVP_aes_256_gcm(), key->bytes, nonce, direction == ENCRYPT,
                              NULL) &&
           EVP_CipherUpdate(context, NULL, &length, header, HEADER_SIZE) &&
           EVP_CipherUpdate(context, (uint8_t *)output, &length, (const uint8_t *)input.data,
                            (int)input.length) &&
           (direction == ENCRYPT ||
            EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) > 0) &&
           EVP_CipherFinal_ex(context, (uint8_t *)output + length, &length) &&
           (direction == DECRYPT ||
            EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) > 0);
}

bool seal_encrypt(const char *name, const struct seal_format *format, const struct cipher_key *key,
                  struct slice contents, struct buffer *file, struct error *error)
{
    uint8_t nonce[NONCE_SIZE], tag[TAG_SIZE];
    random_fill(nonce, sizeof nonce);
    buffer_add_bytes(file, format->magic, sizeof format->magic);
    wire_put_number(file, format->version, 4);
    buffer_add_bytes(file, nonce, sizeof nonce);

    char *ciphertext = buffer_reserve(file, contents.length);
    if (!run_cipher(ENCRYPT, key, file->data, contents, ciphertext, tag))
        return fail(error, "cannot encrypt %s: OpenSSL offers no AES-256-GCM", name);
    buffer_commit(file, contents.length);
    buffer_add_bytes(file, tag, sizeof tag);
    return true;
}

bool seal_decrypt(const char *name, const struct seal_format *format, const struct cipher_key *key,
                  struct slice file, struct buffer *contents, struct error *error)
{
    struct cursor cursor = {file, false};
    struct slice magic = cursor_bytes(&cursor, sizeof format->magic);
    uint64_t version = cursor_number(&cursor, 4);
    if (file.length < OVERHEAD || memcmp(magic.data, format->magic, magic.length) != 0)
        return fail(error, "%s is damaged, or is not eclusa's; restore it from a backup", name);
    if (version != format->version)
        return fail(error, "%s is damaged, or was written by a newer eclusa (format version %u)",
                    name, (unsigned)version);

    uint8_t tag[TAG_SIZE];
    cursor_bytes(&cursor, NONCE_SIZE);
    struct slice ciphertext = cursor_bytes(&cursor, file.length - OVERHEAD);
    cursor_copy(&cursor, tag, sizeof tag);

    char *plaintext = buffer_reserve(contents, ciphertext.length);
    if (!run_cipher(DECRYPT, key, file.data, ciphertext, plaintext, tag)) {
        explicit_bzero(plaintext, ciphertext.length);
        return fail(error, "cannot open %s: %s", name, format->unsealable);
    }
    buffer_commit(contents, ciphertext.length);
    return true;
}

bool seal_write(const char *path, const struct seal_format *format, const struct cipher_key *key,
                struct slice contents, struct error *error)
{
    if (contents.length + OVERHEAD > format->size_max)
        return fail(error, "%s would pass its limit of %zu MiB", path, format->size_max / MIB);
    SCOPED_BUFFER(file);
    return seal_encrypt(path, format, key, contents, &file, error) &&
           file_replace(path, buffer_slice(&file), 0600, error);
}

bool seal_read(const char *path, const struct seal_format *format, const struct cipher_key *key,
               struct buffer *contents, struct error *error)
{
    SCOPED_BUFFER(file);
    return file_read(path, format->size_max, &file, error) &&
           seal_decrypt(path, format, key, buffer_slice(&file), contents, error);
}
