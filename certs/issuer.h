/* Something that can sign leaves: a CA of our own making, or a company's intermediate. */
#pragma once

#include "certs/certificate.h"

/* All zeroes is none. */
struct issuer {
    EVP_PKEY *key;
    certificate_list *chain; /* from the key's own certificate up to a root, or just a root */
};

/* Makes a root of our own. */
MUST_USE bool issuer_generate(struct issuer *issuer, int64_t now, struct error *error);

/* Each replaces what `to` held. */
void issuer_copy(struct issuer *to, const struct issuer *from);
void issuer_move(struct issuer *to, struct issuer *from);
void issuer_clear(struct issuer *issuer);

static inline X509 *issuer_certificate(const struct issuer *issuer)
{
    return sk_X509_value(issuer->chain, 0);
}

/* What clients have to trust. */
static inline X509 *issuer_root(const struct issuer *issuer)
{
    return sk_X509_value(issuer->chain, sk_X509_num(issuer->chain) - 1);
}

bool issuer_equal(const struct issuer *a, const struct issuer *b);

/* When the first of its chain expires. No leaf lasts longer. */
int64_t issuer_expiry(const struct issuer *issuer);

MUST_USE X509 *issuer_sign(const struct issuer *issuer, const struct host *host, EVP_PKEY *key,
                           int64_t now, struct error *error);
