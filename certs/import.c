#include "certs/import.h"

#include "common/file.h"

#include <openssl/pem.h>

#define FILE_SIZE_MAX MIB
#define CHAIN_LENGTH_MAX 8

#define BEGIN SLICE("-----BEGIN ")
#define END SLICE("-----END ")
#define DASHES SLICE("-----")

void import_close(struct import *import)
{
    certificate_list_free(TAKE(import->certificates));
    buffer_free(&import->key);
}

/* Takes what comes before the mark, and the mark. Without one it takes nothing. */
static bool take_until(struct slice *rest, struct slice mark, struct slice *before)
{
    *before = slice_first(*rest, slice_search(*rest, mark));
    if (before->length == rest->length)
        return false;
    *rest = slice_after(*rest, before->length + mark.length);
    return true;
}

/* Writes a block afresh, since OpenSSL passes in silence over one that is indented or run on. */
static void add_block(struct buffer *out, struct slice label, struct slice body)
{
    buffer_printf(out, "-----BEGIN %.*s-----\n", SLICE_ARGS(label));
    for (struct slice lines, line; slice_next(&body, '\n', &lines);) {
        while (slice_next(&lines, '\r', &line)) {
            line = slice_trim(line);
            if (!line.length)
                continue;
            buffer_add(out, line);
            /* That is the last header of a key that is encrypted in the old way. */
            buffer_add_string(out, slice_starts_with(line, SLICE("DEK-Info:")) ? "\n\n" : "\n");
        }
    }
    buffer_printf(out, "-----END %.*s-----\n", SLICE_ARGS(label));
}

static bool take_certificate(struct import *import, const char *file, struct slice label,
                             struct slice body, struct error *error)
{
    SECRET_BUFFER(pem);
    add_block(&pem, label, body);
    CLEANUP(BIO_free_all_at) BIO *reader = bio_reading(buffer_slice(&pem));
    X509 *certificate = PEM_read_bio_X509(reader, NULL, NULL, (void *)"");
    ERR_clear_error();
    if (!certificate)
        return fail(error, "a certificate in %s is damaged", file);
    certificate_list_add(&import->certificates, certificate);
    return true;
}

static bool take_key(struct import *import, const char *file, struct slice label, struct slice body,
                     struct error *error)
{
    if (import->key_file)
        return fail(error, "%s holds a key, and %s a second; give only the CA's own",
                    import->key_file, file);
    import->key_file = file;
    import->key.secret = true;
    add_block(&import->key, label, body);
    return true;
}

static bool read_file(struct import *import, const char *file, struct error *error)
{
    SECRET_BUFFER(text);
    if (!file_read(file, FILE_SIZE_MAX, &text, error))
        return false;

    bool found = false;
    for (struct slice rest = buffer_slice(&text), label, body; take_until(&rest, BEGIN, &body);) {
        if (!take_until(&rest, DASHES, &label) || !take_until(&rest, END, &body) ||
            slice_contains(body, BEGIN))
            return fail(error, "%s is cut short: a BEGIN line has no END line", file);
        bool is_key = slice_ends_with(label, SLICE("PRIVATE KEY"));
        if (!is_key && !slice_is(label, PEM_STRING_X509))
            continue;
        if (!(is_key ? take_key : take_certificate)(import, file, label, body, error))
            return false;
        found = true;
    }
    return found || fail(error,
                         "%s holds no certificate or private key in PEM form; convert DER, "
                         "PKCS #7 or PKCS #12 with openssl, and UTF-16 with iconv",
                         file);
}

bool import_read(struct import *import, const char *const *files, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        if (!read_file(import, files[i], error))
            return false;
    if (import->key_file && import->certificates)
        return true;
    return fail(error, "no file holds the CA's %s; name that one too",
                import->key_file ? "certificate" : "private key");
}

bool import_needs_passphrase(const struct import *import)
{
    struct slice key = buffer_slice(&import->key);
    return slice_contains(key, SLICE("BEGIN ENCRYPTED ")) ||
           slice_contains(key, SLICE("DEK-Info:"));
}

static bool has_key(X509 *candidate, const struct issuer *issuer)
{
    const EVP_PKEY *key = X509_get0_pubkey(candidate);
    return key && EVP_PKEY_eq(key, issuer->key) == 1;
}

static bool extends_chain(X509 *candidate, const struct issuer *issuer)
{
    return certificate_is_issued_by(issuer_root(issuer), candidate);
}

/* Where a CA has been renewed or cross-signed: one in date, then a root, then the longest lived. */
static bool is_better(X509 *a, X509 *b)
{
    int64_t now = clock_wall();
    if (certificate_is_in_date(a, now) != certificate_is_in_date(b, now))
        return certificate_is_in_date(a, now);
    if (certificate_is_root(a) != certificate_is_root(b))
        return certificate_is_root(a);
    return certificate_end(a) > certificate_end(b);
}

/* Moves the best certificate that fits, if any does, to the top of the chain. */
static bool move_best(certificate_list *pool, struct issuer *issuer,
                      bool (*fits)(X509 *, const struct issuer *))
{
    X509 *best = NULL;
    for (int i = 0; i < sk_X509_num(pool); i++) {
        X509 *each = sk_X509_value(pool, i);
        if (fits(each, issuer) && (!best || is_better(each, best)))
            best = each;
    }
    ERR_clear_error();
    if (best)
        certificate_list_add(&issuer->chain, sk_X509_delete_ptr(pool, best));
    return best != NULL;
}

bool import_assemble(struct import *import, struct slice passphrase, struct issuer *issuer,
                     struct error *error)
{
    issuer->key = private_key_from_pem(buffer_slice(&import->key), passphrase);
    if (!issuer->key && import_needs_passphrase(import))
        return fail(error, "the key in %s is encrypted, and %s", import->key_file,
                    passphrase.length ? "that passphrase does not open it"
                                      : "needs its passphrase, typed or on stdin");
    if (!issuer->key)
        return fail(error, "the key in %s is damaged, or is not PKCS #1, PKCS #8 or SEC 1",
                    import->key_file);
    if (!move_best(import->certificates, issuer, has_key))
        return fail(error, "the key in %s does not match any of the certificates",
                    import->key_file);

    while (!certificate_is_root(issuer_root(issuer)) &&
           move_best(import->certificates, issuer, extends_chain))
        if (sk_X509_num(issuer->chain) > CHAIN_LENGTH_MAX)
            return fail(error, "the chain has more than %d certificates", CHAIN_LENGTH_MAX);
    return true;
}
