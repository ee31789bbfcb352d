/* Scope-exit cleanup for OpenSSL's objects, and its errors as ours. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

DEFINE_CLEANUP(X509, X509_free)
DEFINE_CLEANUP(EVP_PKEY, EVP_PKEY_free)
DEFINE_CLEANUP(BIO, BIO_free_all)

typedef STACK_OF(X509) certificate_list;

static inline void certificate_list_free(certificate_list *list)
{
    sk_X509_pop_free(list, X509_free);
}

DEFINE_CLEANUP(certificate_list, certificate_list_free)

/* Takes the certificate over, and makes the list if it is NULL. */
static inline void certificate_list_add(certificate_list **list, X509 *certificate)
{
    if (!*list)
        *list = allocated(sk_X509_new_null());
    allocated(sk_X509_push(*list, certificate) ? certificate : NULL);
}

/* Describes the last error in OpenSSL's queue, and empties the queue. */
static inline const char *openssl_take_error(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return reason ? reason : "unknown error";
}

#define fail_openssl(error, doing) fail(error, "%s: %s", doing, openssl_take_error())

/* A BIO that reads `bytes`, and one that collects what is written to it. */
static inline BIO *bio_reading(struct slice bytes)
{
    return allocated(BIO_new_mem_buf(bytes.data, (int)bytes.length));
}

static inline BIO *bio_collecting(void)
{
    return allocated(BIO_new(BIO_s_mem()));
}

static inline struct slice bio_collected(BIO *bio)
{
    char *data;
    long length = BIO_get_mem_data(bio, &data);
    return (struct slice){data, (size_t)length};
}
