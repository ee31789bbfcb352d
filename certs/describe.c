#include "certs/describe.h"

#include "common/text.h"

#include <stdio.h>

static struct description description_of(struct slice text)
{
    struct description description;
    snprintf(description.text, sizeof description.text, "%.*s", SLICE_ARGS(text));
    return description;
}

struct description describe_name(const X509_NAME *name)
{
    CLEANUP(BIO_free_all_at) BIO *text = bio_collecting();
    X509_NAME_print_ex(text, name, 0,
                       ASN1_STRFLGS_UTF8_CONVERT | ASN1_STRFLGS_ESC_CTRL | XN_FLAG_SEP_CPLUS_SPC);
    return description_of(bio_collected(text));
}

struct description describe_subject(const X509 *certificate)
{
    return describe_name(X509_get_subject_name(certificate));
}

struct description describe_fingerprint(const X509 *certificate)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned length;
    SCOPED_BUFFER(text);
    if (X509_digest(certificate, EVP_sha256(), digest, &length))
        text_add_hex(&text, (struct slice){(const char *)digest, length});
    return description_of(buffer_slice(&text));
}

struct description describe_time(int64_t time)
{
    SCOPED_BUFFER(text);
    clock_describe_end(&text, time);
    return description_of(buffer_slice(&text));
}
