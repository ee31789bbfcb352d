#include "certs/keystore.h"

#include "certs/openssl.h"
#include "certs/roots.h"
#include "common/wire.h"

#include <openssl/pem.h>
#include <openssl/sha.h>

#define MAGIC 0xfeedfeed
#define FORMAT_VERSION 2
#define TRUSTED_CERTIFICATE 2

/* The format's checksum starts with the password in UTF-16, and these words. It guards nothing. */
#define CHECKSUM_PREFIX SLICE("\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite")

static void add_text(struct buffer *out, const char *text)
{
    wire_put_number(out, strlen(text), 2);
    buffer_add_string(out, text);
}

/* The certificates are only copied: parsing a system's hundred and more takes far longer. */
static size_t add_entries(struct slice pem, struct buffer *out)
{
    CLEANUP(BIO_free_all_at) BIO *reader = bio_reading(pem);
    size_t count = 0;
    uint8_t *der;
    for (long length; roots_read_next(reader, PEM_STRING_X509, &der, &length);) {
        CLEANUP(string_free) char *alias = string_format("eclusa-%zu", count++);
        wire_put_number(out, TRUSTED_CERTIFICATE, 4);
        add_text(out, alias);
        wire_put_number(out, 0, 8); /* when it was added */
        add_text(out, "X.509");
        wire_put(out, (struct slice){(const char *)der, (size_t)length});
        OPENSSL_free(der);
    }
    ERR_clear_error();
    return count;
}

void keystore_from_bundle(struct slice pem, struct buffer *out)
{
    SCOPED_BUFFER(entries);
    SCOPED_BUFFER(summed);
    buffer_add(&summed, CHECKSUM_PREFIX);
    wire_put_number(&summed, MAGIC, 4);
    wire_put_number(&summed, FORMAT_VERSION, 4);
    wire_put_number(&summed, add_entries(pem, &entries), 4);
    buffer_add(&summed, buffer_slice(&entries));

    uint8_t checksum[SHA_DIGEST_LENGTH] = {0};
    SHA1((const uint8_t *)summed.data, buffer_length(&summed), checksum);
    buffer_add(out, slice_after(buffer_slice(&summed), CHECKSUM_PREFIX.length));
    BUFFER_PUSH(out, checksum);
}
