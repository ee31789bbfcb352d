/* Makes the two kinds of certificate, with the extensions that strict clients insist on. */
#pragma once

#include "certs/openssl.h"
#include "common/clock.h"
#include "common/host.h"

#define CA_LIFETIME (3650 * DAY)
#define LEAF_LIFETIME (7 * DAY)
#define BACKDATING DAY /* for sandboxes whose clocks are behind */

/* P-256, which every client takes. */
MUST_USE EVP_PKEY *certificate_new_key(struct error *error);

MUST_USE X509 *certificate_new_ca(EVP_PKEY *key, int64_t now, struct error *error);
MUST_USE X509 *certificate_new_leaf(const struct host *host, EVP_PKEY *key, X509 *ca,
                                    EVP_PKEY *ca_key, int64_t now, int64_t lifetime,
                                    struct error *error);

/* Its time of validity. A date that cannot be read counts as 1970. */
int64_t certificate_start(const X509 *certificate);
int64_t certificate_end(const X509 *certificate);

static inline bool certificate_is_in_date(const X509 *certificate, int64_t now)
{
    return certificate_start(certificate) <= now && now < certificate_end(certificate);
}

/* These go by names and signatures alone, and do not ask whether the signer may sign. */
bool certificate_is_signed_by(X509 *certificate, EVP_PKEY *key);
bool certificate_is_issued_by(X509 *certificate, const X509 *issuer);

static inline bool certificate_is_root(X509 *certificate)
{
    return certificate_is_issued_by(certificate, certificate);
}

void certificate_add_pem(const X509 *certificate, struct buffer *out);
EVP_PKEY *private_key_from_pem(struct slice pem, struct slice passphrase); /* or NULL */

/* Conversions to and from DER, for the messages from the keeper to its workers. */
void certificate_export(const X509 *certificate, struct buffer *out);
X509 *certificate_import(struct slice der);
void private_key_export(const EVP_PKEY *key, struct buffer *out);
EVP_PKEY *private_key_import(struct slice der);
