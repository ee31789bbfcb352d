#include "secrets/jwt.h"

#include "common/clock.h"
#include "common/text.h"

#include <openssl/pem.h>

/* GitHub takes a JWT of at most ten minutes, and its clock may differ from ours either way. */
#define JWT_BACKDATE MINUTE
#define JWT_LIFETIME (8 * MINUTE)

DEFINE_CLEANUP(EVP_PKEY, EVP_PKEY_free)
DEFINE_CLEANUP(EVP_MD_CTX, EVP_MD_CTX_free)
DEFINE_CLEANUP(BIO, BIO_free)

static EVP_PKEY *read_app_key(struct slice pem, struct error *error)
{
    CLEANUP(BIO_free_at) BIO *input = allocated(BIO_new_mem_buf(pem.data, (int)pem.length));
    CLEANUP(EVP_PKEY_free_at) EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, NULL, "");
    if (key && EVP_PKEY_is_a(key, "RSA"))
        return TAKE(key);
    error_set(error, "the App's key is not an RSA private key in PEM, with no passphrase");
    return NULL;
}

bool jwt_check_key(struct slice pem, struct error *error)
{
    CLEANUP(EVP_PKEY_free_at) EVP_PKEY *key = read_app_key(pem, error);
    return key != NULL;
}

static void add_base64url(struct buffer *out, struct slice bytes)
{
    SECRET_BUFFER(plain);
    text_add_base64(&plain, bytes);
    for (const char *c = buffer_string(&plain); *c && *c != '='; c++)
        buffer_add_char(out, (char)(*c == '+' ? '-' : *c == '/' ? '_' : *c));
}

bool jwt_make(struct slice app, struct slice pem, struct buffer *jwt, struct error *error)
{
    CLEANUP(EVP_PKEY_free_at) EVP_PKEY *key = read_app_key(pem, error);
    if (!key)
        return false;
    SCOPED_BUFFER(claims);
    int64_t now = clock_wall();
    buffer_printf(&claims,
                  "{\"iat\":%lld,\"exp\":%lld,\"iss\":", (long long)((now - JWT_BACKDATE) / SECOND),
                  (long long)((now + JWT_LIFETIME) / SECOND));
    text_add_json(&claims, app);
    buffer_add_char(&claims, '}');
    add_base64url(jwt, SLICE("{\"alg\":\"RS256\",\"typ\":\"JWT\"}"));
    buffer_add_char(jwt, '.');
    add_base64url(jwt, buffer_slice(&claims));

    SECRET_BUFFER(signature);
    size_t size = (size_t)EVP_PKEY_get_size(key);
    CLEANUP(EVP_MD_CTX_free_at) EVP_MD_CTX *signer = allocated(EVP_MD_CTX_new());
    if (EVP_DigestSignInit(signer, NULL, EVP_sha256(), NULL, key) != 1 ||
        EVP_DigestSign(signer, (uint8_t *)buffer_reserve(&signature, size), &size,
                       (const uint8_t *)buffer_slice(jwt).data, buffer_length(jwt)) != 1)
        return fail(error, "cannot sign with the App's key");
    buffer_commit(&signature, size);
    buffer_add_char(jwt, '.');
    add_base64url(jwt, buffer_slice(&signature));
    return true;
}
