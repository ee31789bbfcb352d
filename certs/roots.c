#include "certs/roots.h"

#include "certs/openssl.h"
#include "common/file.h"

#include <openssl/pem.h>

static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

struct root {
    unsigned long subject; /* a hash; a collision only has one more root parsed */
    uint8_t *der;
    long length;
    X509 *parsed;
    uint64_t search; /* the last that came by it */
};

static BIO *bundle; /* until it has been read */
static struct buffer roots;
static uint64_t search;

const char *system_roots_file(void)
{
    for (size_t i = 0; i < COUNT_OF(system_bundles); i++)
        if (file_exists(system_bundles[i]))
            return system_bundles[i];
    return NULL;
}

void roots_open(void)
{
    const char *path = bundle ? NULL : system_roots_file();
    ERR_set_mark();
    if (path)
        bundle = BIO_new_file(path, "re");
    ERR_pop_to_mark();
}

/* Moves to the start of an element's contents, or past them. */
static bool step(const uint8_t **next, const uint8_t *end, bool over, int *class)
{
    long length;
    int tag;
    if (ASN1_get_object(next, &length, &tag, class, end - *next) & 0x80)
        return false;
    *next += over ? length : 0;
    return true;
}

/* RFC 5280, section 4.1: the subject follows a version, perhaps, and four other fields. */
static const uint8_t *find_subject(const uint8_t *next, const uint8_t *end)
{
    int class = 0;
    bool found = true;
    for (int depth = 0; found && depth < 2; depth++)
        found = step(&next, end, false, &class);
    for (int fields = 0; found && fields < 4; fields += class != V_ASN1_CONTEXT_SPECIFIC)
        found = step(&next, end, true, &class);
    return found ? next : NULL;
}

bool roots_read_next(BIO *pem, const char *label, uint8_t **der, long *length)
{
    for (long reached = -1; reached < BIO_tell(pem);) {
        reached = BIO_tell(pem);
        if (!PEM_bytes_read_bio(der, length, NULL, label, pem, NULL, (void *)""))
            continue;
        if (find_subject(*der, *der + *length))
            return true;
        OPENSSL_free(*der);
    }
    return false;
}

static bool hash_subject(struct root *root)
{
    const uint8_t *end = root->der + root->length, *next = find_subject(root->der, end);
    int hashed = 0;
    X509_NAME *subject = next ? d2i_X509_NAME(NULL, &next, end - next) : NULL;
    if (subject)
        root->subject = X509_NAME_hash_ex(subject, NULL, NULL, &hashed);
    X509_NAME_free(subject);
    return hashed;
}

/* A root that cannot be read is only one fewer to trust. A confined process has one try. */
static void index_bundle(void)
{
    roots_open();
    CLEANUP(BIO_free_all_at) BIO *file = TAKE(bundle);
    struct root root = {0};
    while (file && roots_read_next(file, PEM_STRING_X509_TRUSTED, &root.der, &root.length)) {
        if (hash_subject(&root))
            BUFFER_PUSH(&roots, root);
        else
            OPENSSL_free(root.der);
    }
}

static void add_issuers(X509_STORE *store, const X509 *certificate)
{
    unsigned long issuer = X509_NAME_hash_ex(X509_get_issuer_name(certificate), NULL, NULL, NULL);
    BUFFER_FOREACH(struct root, root, &roots) {
        if (root->subject != issuer || root->search == search)
            continue;
        root->search = search;
        const uint8_t *next = root->der;
        if (!root->parsed)
            root->parsed = d2i_X509_AUX(NULL, &next, root->length);
        if (root->parsed && X509_STORE_add_cert(store, root->parsed))
            add_issuers(store, root->parsed); /* a bundle may hold intermediates too */
    }
}

void roots_add_issuers(X509_STORE *store, const X509 *certificate)
{
    ERR_set_mark();
    if (!buffer_length(&roots))
        index_bundle();
    search++;
    add_issuers(store, certificate);
    ERR_pop_to_mark();
}
