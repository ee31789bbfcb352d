#include "certs/ca.h"

#include "certs/keystore.h"
#include "common/file.h"
#include "common/home.h"

#include <openssl/pem.h>

#define PEM_SIZE_MAX (16 * MIB)

static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

static bool create(const char *path, const char *passphrase, struct error *error)
{
    CLEANUP(EVP_PKEY_free_at) EVP_PKEY *key = certificate_new_key(error);
    CLEANUP(X509_free_at) X509 *ca = key ? certificate_new_ca(key, clock_wall(), error) : NULL;
    if (!ca)
        return false;

    CLEANUP(BIO_free_all_at) BIO *pem = bio_collecting();
    if (!PEM_write_bio_PKCS8PrivateKey(pem, key, EVP_aes_256_cbc(), passphrase,
                                       (int)strlen(passphrase), NULL, NULL) ||
        !PEM_write_bio_X509(pem, ca))
        return fail_openssl(error, "cannot encrypt the CA's key");
    return file_replace(path, bio_collected(pem), 0600, error);
}

static bool load(struct ca *ca, const char *path, const char *passphrase, struct error *error)
{
    SCOPED_BUFFER(contents);
    if (!file_read(path, PEM_SIZE_MAX, &contents, error))
        return false;

    CLEANUP(BIO_free_all_at) BIO *key_reader = bio_reading(buffer_slice(&contents));
    CLEANUP(BIO_free_all_at) BIO *certificate_reader = bio_reading(buffer_slice(&contents));
    /* A key in the clear would be one that someone without the master key put there. */
    if (slice_starts_with(buffer_slice(&contents), SLICE("-----BEGIN ENCRYPTED PRIVATE KEY-----")))
        ca->key = PEM_read_bio_PrivateKey(key_reader, NULL, NULL, (void *)passphrase);
    ca->certificate = PEM_read_bio_X509(certificate_reader, NULL, NULL, (void *)passphrase);
    if (!ca->key || !ca->certificate || X509_verify(ca->certificate, ca->key) != 1) {
        ERR_clear_error();
        return fail(error, "%s is damaged, or comes from another home; restore it from a backup",
                    path);
    }

    CLEANUP(BIO_free_all_at) BIO *pem = bio_collecting();
    if (!PEM_write_bio_X509(pem, ca->certificate))
        return fail_openssl(error, "cannot write out the CA's certificate");
    buffer_add(&ca->pem, bio_collected(pem));
    return true;
}

/* Readable by all, since a sandbox that mounts the file may run as another user. */
static bool publish(const char *path, struct slice contents, struct error *error)
{
    SCOPED_BUFFER(present);
    return (file_read(path, PEM_SIZE_MAX, &present, error) &&
            slice_equal(buffer_slice(&present), contents)) ||
           file_replace(path, contents, 0644, error);
}

bool ca_open(struct ca *ca, const char *home, const char *passphrase, struct error *error)
{
    *ca = (struct ca){0};
    CLEANUP(string_free) char *key_path = string_format("%s/" CA_KEY_FILE, home);
    CLEANUP(string_free) char *public_path = string_format("%s/" CA_CERTIFICATE_FILE, home);
    CLEANUP(descriptor_close) int lock = directory_lock(home, error);
    if (lock < 0)
        return false;

    if (!file_exists(key_path) && file_exists(public_path))
        return fail(error, "%s is missing; restore it, or remove %s to start with a new CA",
                    key_path, public_path);
    if ((!file_exists(key_path) && !create(key_path, passphrase, error)) ||
        !load(ca, key_path, passphrase, error))
        return false;
    if (X509_cmp_current_time(X509_get0_notAfter(ca->certificate)) <= 0)
        return fail(error, "the CA has expired; remove %s and %s to start with a new one", key_path,
                    public_path);
    return publish(public_path, buffer_slice(&ca->pem), error);
}

void ca_close(struct ca *ca)
{
    X509_free(TAKE(ca->certificate));
    EVP_PKEY_free(TAKE(ca->key));
    buffer_free(&ca->pem);
}

const char *system_roots_file(void)
{
    for (size_t i = 0; i < COUNT_OF(system_bundles); i++)
        if (file_exists(system_bundles[i]))
            return system_bundles[i];
    return NULL;
}

bool ca_bundle(const struct ca *ca, struct buffer *out, struct error *error)
{
    const char *roots = system_roots_file();
    buffer_add(out, buffer_slice(&ca->pem));
    if (roots)
        return file_read(roots, PEM_SIZE_MAX, out, error);
    report("warning: this system has no root certificates; install ca-certificates");
    return true;
}

bool ca_publish_bundle(const struct ca *ca, const char *home, struct error *error)
{
    SCOPED_BUFFER(bundle);
    CLEANUP(string_free) char *path = string_format("%s/" CA_BUNDLE_FILE, home);
    CLEANUP(string_free) char *java_path = string_format("%s/" CA_JAVA_FILE, home);
    CLEANUP(descriptor_close) int lock = directory_lock(home, error);
    if (lock < 0 || !ca_bundle(ca, &bundle, error))
        return false;
    SCOPED_BUFFER(keystore);
    keystore_from_bundle(buffer_slice(&bundle), &keystore);
    return publish(path, buffer_slice(&bundle), error) &&
           publish(java_path, buffer_slice(&keystore), error);
}
