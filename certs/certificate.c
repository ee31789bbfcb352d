#include "certs/certificate.h"

#include "common/text.h"

#include <openssl/pem.h>
#include <time.h>

#define COMMON_NAME_MAX 64

DEFINE_CLEANUP(GENERAL_NAMES, GENERAL_NAMES_free)
DEFINE_CLEANUP(BIGNUM, BN_free)

struct extension {
    int nid;
    const char *value;
};

static const struct extension ca_extensions[] = {
    {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
    {NID_key_usage, "critical,keyCertSign,cRLSign"},
    {NID_subject_key_identifier, "hash"},
    {0, NULL},
};

static const struct extension leaf_extensions[] = {
    {NID_basic_constraints, "critical,CA:FALSE"},
    {NID_key_usage, "critical,digitalSignature"},
    {NID_ext_key_usage, "serverAuth"},
    {NID_subject_key_identifier, "hash"},
    {NID_authority_key_identifier, "keyid:always"},
    {0, NULL},
};

EVP_PKEY *certificate_new_key(struct error *error)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    if (!key)
        error_set(error, "cannot make a P-256 key: %s", openssl_take_error());
    return key;
}

static bool set_random_serial(X509 *certificate)
{
    CLEANUP(BN_free_at) BIGNUM *serial = allocated(BN_new());
    return BN_rand(serial, 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
           BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate));
}

static bool add_to_subject(X509 *certificate, int nid, const char *text)
{
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid, MBSTRING_ASC,
                                      (const uint8_t *)text, -1, -1, 0);
}

static bool fill(X509 *certificate, const char *common_name, EVP_PKEY *key, int64_t now,
                 int64_t lifetime)
{
    return X509_set_version(certificate, X509_VERSION_3) && set_random_serial(certificate) &&
           add_to_subject(certificate, NID_organizationName, "eclusa") &&
           add_to_subject(certificate, NID_commonName, common_name) &&
           ASN1_TIME_set(X509_getm_notBefore(certificate), (now - BACKDATING) / SECOND) &&
           ASN1_TIME_set(X509_getm_notAfter(certificate), (now + lifetime) / SECOND) &&
           X509_set_pubkey(certificate, key);
}

static bool sign(X509 *certificate, const struct extension *extensions, X509 *issuer,
                 EVP_PKEY *issuer_key)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    if (!X509_set_issuer_name(certificate, X509_get_subject_name(issuer)))
        return false;
    for (; extensions->nid; extensions++) {
        X509_EXTENSION *extension =
            X509V3_EXT_conf_nid(NULL, &context, extensions->nid, extensions->value);
        bool added = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
        if (!added)
            return false;
    }
    return X509_sign(certificate, issuer_key, EVP_sha256()) > 0;
}

/* Built as a structure, so that no part of a name is ever read as OpenSSL's configuration text. */
static bool add_alternative_name(X509 *certificate, const struct host *host)
{
    struct slice bytes = host_name(host);
    if (host->literal) {
        bytes = SLICE_OF_BYTES(host->address.bytes);
        bytes = slice_after(bytes, address_is_ipv4(host->address) ? 12 : 0);
    }
    CLEANUP(GENERAL_NAMES_free_at) GENERAL_NAMES *names = allocated(GENERAL_NAMES_new());
    GENERAL_NAME *name = allocated(GENERAL_NAME_new());
    ASN1_STRING *value = allocated(host->literal ? ASN1_OCTET_STRING_new() : ASN1_IA5STRING_new());
    GENERAL_NAME_set0_value(name, host->literal ? GEN_IPADD : GEN_DNS, value);
    return sk_GENERAL_NAME_push(names, name) &&
           ASN1_STRING_set(value, bytes.data, (int)bytes.length) &&
           X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) == 1;
}

X509 *certificate_new_ca(EVP_PKEY *key, int64_t now, struct error *error)
{
    /* Trust stores look issuers up by name, so two homes' CAs must not share one. */
    char mark[4];
    SCOPED_BUFFER(name);
    random_fill(mark, sizeof mark);
    buffer_add_string(&name, "eclusa CA ");
    text_add_hex(&name, SLICE_OF_BYTES(mark));

    CLEANUP(X509_free_at) X509 *ca = allocated(X509_new());
    if (fill(ca, buffer_string(&name), key, now, CA_LIFETIME) && sign(ca, ca_extensions, ca, key))
        return TAKE(ca);
    error_set(error, "cannot make the CA's certificate: %s", openssl_take_error());
    return NULL;
}

X509 *certificate_new_leaf(const struct host *host, EVP_PKEY *key, X509 *ca, EVP_PKEY *ca_key,
                           int64_t now, int64_t lifetime, struct error *error)
{
    const char *common_name = host->length <= COMMON_NAME_MAX ? host->name : "eclusa leaf";
    CLEANUP(X509_free_at) X509 *leaf = allocated(X509_new());
    if (fill(leaf, common_name, key, now, lifetime) && add_alternative_name(leaf, host) &&
        sign(leaf, leaf_extensions, ca, ca_key))
        return TAKE(leaf);
    error_set(error, "cannot make a certificate for %s: %s", host->name, openssl_take_error());
    return NULL;
}

static int64_t time_of(const ASN1_TIME *time)
{
    struct tm parts;
    return ASN1_TIME_to_tm(time, &parts) ? timegm(&parts) * SECOND : 0;
}

int64_t certificate_start(const X509 *certificate)
{
    return time_of(X509_get0_notBefore(certificate));
}

int64_t certificate_end(const X509 *certificate)
{
    return time_of(X509_get0_notAfter(certificate));
}

bool certificate_is_signed_by(X509 *certificate, EVP_PKEY *key)
{
    bool verified = key && X509_verify(certificate, key) == 1;
    ERR_clear_error();
    return verified;
}

bool certificate_is_issued_by(X509 *certificate, const X509 *issuer)
{
    return X509_NAME_cmp(X509_get_issuer_name(certificate), X509_get_subject_name(issuer)) == 0 &&
           certificate_is_signed_by(certificate, X509_get0_pubkey(issuer));
}

void certificate_add_pem(const X509 *certificate, struct buffer *out)
{
    CLEANUP(BIO_free_all_at) BIO *pem = bio_collecting();
    buffer_add(out, bio_collected(allocated(PEM_write_bio_X509(pem, certificate) ? pem : NULL)));
}

static int give_passphrase(char *out, int room, int writing, void *argument)
{
    (void)writing;
    const struct slice *passphrase = argument;
    if (passphrase->length > (size_t)room)
        return -1;
    memcpy(out, passphrase->data, passphrase->length);
    return (int)passphrase->length;
}

EVP_PKEY *private_key_from_pem(struct slice pem, struct slice passphrase)
{
    CLEANUP(BIO_free_all_at) BIO *reader = bio_reading(pem);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(reader, NULL, give_passphrase, &passphrase);
    ERR_clear_error();
    return key;
}

static void add_der(struct buffer *out, uint8_t *der, int length)
{
    buffer_add_bytes(out, allocated(length > 0 ? der : NULL), (size_t)length);
    OPENSSL_clear_free(der, (size_t)length);
}

void certificate_export(const X509 *certificate, struct buffer *out)
{
    uint8_t *der = NULL;
    int length = i2d_X509(certificate, &der);
    add_der(out, der, length);
}

void private_key_export(const EVP_PKEY *key, struct buffer *out)
{
    uint8_t *der = NULL;
    int length = i2d_PrivateKey(key, &der);
    add_der(out, der, length);
}

X509 *certificate_import(struct slice der)
{
    const uint8_t *next = (const uint8_t *)der.data;
    return d2i_X509(NULL, &next, (long)der.length);
}

EVP_PKEY *private_key_import(struct slice der)
{
    const uint8_t *next = (const uint8_t *)der.data;
    return d2i_PrivateKey(EVP_PKEY_EC, NULL, &next, (long)der.length);
}
