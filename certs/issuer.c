#include "certs/issuer.h"

bool issuer_generate(struct issuer *issuer, int64_t now, struct error *error)
{
    CLEANUP(EVP_PKEY_free_at) EVP_PKEY *key = certificate_new_key(error);
    X509 *root = key ? certificate_new_ca(key, now, error) : NULL;
    if (!root)
        return false;
    *issuer = (struct issuer){.key = TAKE(key)};
    certificate_list_add(&issuer->chain, root);
    return true;
}

void issuer_copy(struct issuer *to, const struct issuer *from)
{
    struct issuer copy = {allocated(EVP_PKEY_up_ref(from->key) ? from->key : NULL),
                          allocated(X509_chain_up_ref(from->chain))};
    issuer_move(to, &copy);
}

void issuer_move(struct issuer *to, struct issuer *from)
{
    issuer_clear(to);
    *to = (struct issuer){TAKE(from->key), TAKE(from->chain)};
}

void issuer_clear(struct issuer *issuer)
{
    EVP_PKEY_free(TAKE(issuer->key));
    certificate_list_free(TAKE(issuer->chain));
}

bool issuer_equal(const struct issuer *a, const struct issuer *b)
{
    bool equal = sk_X509_num(a->chain) == sk_X509_num(b->chain);
    for (int i = 0; equal && i < sk_X509_num(a->chain); i++)
        equal = X509_cmp(sk_X509_value(a->chain, i), sk_X509_value(b->chain, i)) == 0;
    return equal;
}

int64_t issuer_expiry(const struct issuer *issuer)
{
    int64_t first = NEVER;
    for (int i = 0; i < sk_X509_num(issuer->chain); i++) {
        int64_t end = certificate_end(sk_X509_value(issuer->chain, i));
        first = SMALLER(first, end);
    }
    return first;
}

X509 *issuer_sign(const struct issuer *issuer, const struct host *host, EVP_PKEY *key, int64_t now,
                  struct error *error)
{
    int64_t expiry = issuer_expiry(issuer);
    if (now < expiry)
        return certificate_new_leaf(host, key, issuer_certificate(issuer), issuer->key, now,
                                    SMALLER(LEAF_LIFETIME, expiry - now), error);
    error_set(error, "cannot make a certificate for %s: the CA has expired", host->name);
    return NULL;
}
