#include "certs/ca_file.h"

#include "common/text.h"

#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

#define KEY_START SLICE("-----BEGIN ENCRYPTED PRIVATE KEY-----")
#define HURRIED_LINE SLICE("Hurried: yes\n")
#define NEXT_LABEL SLICE("Next: ")
#define MAC_LABEL SLICE("MAC: ")

/* It keeps whoever lacks the master key from adding a root, or moving the end of an overlap. */
static void add_mac_line(struct buffer *out, struct slice text, const struct ca_place *place)
{
    uint8_t mac[SHA256_DIGEST_LENGTH];
    struct slice key = buffer_slice(&place->mac_key);
    allocated(HMAC(EVP_sha256(), key.data, (int)key.length, (const uint8_t *)text.data, text.length,
                   mac, NULL));
    buffer_add(out, MAC_LABEL);
    text_add_hex(out, SLICE_OF_BYTES(mac));
    buffer_add_char(out, '\n');
}

static bool add_issuer(struct buffer *out, const struct issuer *issuer, struct slice passphrase,
                       struct error *error)
{
    CLEANUP(BIO_free_all_at) BIO *pem = bio_collecting();
    if (!PEM_write_bio_PKCS8PrivateKey(pem, issuer->key, EVP_aes_256_cbc(), passphrase.data,
                                       (int)passphrase.length, NULL, NULL))
        return fail_openssl(error, "cannot encrypt the CA's key");
    buffer_add(out, bio_collected(pem));
    for (int i = 0; i < sk_X509_num(issuer->chain); i++)
        certificate_add_pem(sk_X509_value(issuer->chain, i), out);
    return true;
}

bool ca_file_format(const struct ca *ca, const struct ca_place *place, struct buffer *out,
                    struct error *error)
{
    struct slice passphrase = buffer_slice(&place->passphrase);
    if (!add_issuer(out, &ca->current, passphrase, error))
        return false;
    if (ca->hurried)
        buffer_add(out, HURRIED_LINE);
    if (ca_overlaps(ca)) {
        buffer_add(out, NEXT_LABEL);
        clock_format(out, ca->overlap_end);
        buffer_add_char(out, '\n');
        if (!add_issuer(out, &ca->next, passphrase, error))
            return false;
    }
    add_mac_line(out, buffer_slice(out), place);
    return true;
}

/* Cuts `text` short at the label, and returns the rest, label and all. */
static struct slice split_at(struct slice *text, struct slice label)
{
    struct slice rest = slice_after(*text, slice_search(*text, label));
    text->length -= rest.length;
    return rest;
}

static bool parse_issuer(struct slice text, struct slice passphrase, struct issuer *issuer)
{
    /* A key in the clear would be one that someone without the master key put there. */
    if (!slice_starts_with(text, KEY_START))
        return false;
    issuer->key = private_key_from_pem(text, passphrase);
    CLEANUP(BIO_free_all_at) BIO *reader = bio_reading(text);
    for (X509 *each; (each = PEM_read_bio_X509(reader, NULL, NULL, (void *)""));)
        certificate_list_add(&issuer->chain, each);
    ERR_clear_error();
    return issuer->key && issuer->chain;
}

bool ca_file_parse(struct slice text, const struct ca_place *place, struct ca *ca)
{
    struct slice passphrase = buffer_slice(&place->passphrase), mac = split_at(&text, MAC_LABEL);
    /* The file's first form has only a root of our own, whose signature vouches for it. */
    if (!mac.length)
        return parse_issuer(text, passphrase, &ca->current) &&
               sk_X509_num(ca->current.chain) == 1 &&
               certificate_is_signed_by(issuer_root(&ca->current), ca->current.key);

    SCOPED_BUFFER(expected);
    add_mac_line(&expected, text, place);
    if (mac.length != buffer_length(&expected) ||
        CRYPTO_memcmp(mac.data, expected.data, mac.length) != 0)
        return false;

    struct slice next = split_at(&text, NEXT_LABEL), time;
    ca->hurried = slice_chop(&text, HURRIED_LINE);
    if (!parse_issuer(text, passphrase, &ca->current))
        return false;
    bool whole_day;
    return !slice_skip(&next, NEXT_LABEL) ||
           (slice_cut(next, '\n', &time, &next) &&
            clock_parse(time, &ca->overlap_end, &whole_day, &(struct error){{0}}) &&
            parse_issuer(next, passphrase, &ca->next));
}
