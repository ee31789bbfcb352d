#include "proxy/keeper/audit_chain.h"

#include "common/json.h"
#include "common/text.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#define KEY_PURPOSE "eclusa audit chain"
#define LINK_DIGITS ((size_t)2 * LINK_SIZE)

#define LINK_END "\"}"
#define MARK_FILE "\"begins\":\"file\","
#define MARK_STREAM "\"begins\":\"stream\","
#define MARK_FOLLOWS "\"follows\":\""
#define MARK_UNCHAINED "\"unchained\":"
#define MARK_DIGEST "\"unchained_digest\":\""
#define MARK_KEYLESS "\"keyless\":true,"

bool chain_open(struct chain *chain, const struct keyring *keyring, struct error *error)
{
    CLEANUP(cipher_key_wipe) struct cipher_key key;
    keyring_derive_key(keyring, KEY_PURPOSE, &key);
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)"SHA256", 0),
        OSSL_PARAM_construct_end(),
    };
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    chain->mac = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    return (chain->mac && EVP_MAC_init(chain->mac, key.bytes, sizeof key.bytes, parameters)) ||
           fail(error, "cannot chain the audit log: OpenSSL offers no HMAC-SHA-256");
}

void chain_close(struct chain *chain)
{
    EVP_MAC_CTX_free(TAKE(chain->mac));
}

struct link chain_link(struct chain *chain, struct link before, struct slice covered)
{
    uint8_t whole[SHA256_DIGEST_LENGTH];
    size_t size;
    /* With no key given, it starts again from the one that it has prepared. */
    if (!EVP_MAC_init(chain->mac, NULL, 0, NULL) ||
        !EVP_MAC_update(chain->mac, before.bytes, LINK_SIZE) ||
        !EVP_MAC_update(chain->mac, (const uint8_t *)covered.data, covered.length) ||
        !EVP_MAC_final(chain->mac, whole, &size, sizeof whole))
        abort(); /* only for want of memory */
    struct link link;
    memcpy(link.bytes, whole, LINK_SIZE);
    return link;
}

bool link_equal(struct link a, struct link b)
{
    return CRYPTO_memcmp(a.bytes, b.bytes, LINK_SIZE) == 0;
}

void link_format(struct buffer *out, struct link link)
{
    text_add_hex(out, SLICE_OF_BYTES(link));
}

/* Only in lower case, since no byte of a line may change unnoticed. */
bool link_parse(struct slice text, struct link *link)
{
    *link = (struct link){{0}};
    if (text.length != LINK_DIGITS)
        return false;
    for (size_t i = 0; i < LINK_DIGITS; i++) {
        int value = ascii_hex_value(text.data[i]);
        if (value < 0 || text.data[i] != ascii_lower(text.data[i]))
            return false;
        link->bytes[i / 2] = (uint8_t)(link->bytes[i / 2] << 4 | value);
    }
    return true;
}

static void add_marks(struct buffer *out, const struct chain_marks *marks)
{
    if (marks->start == START_FOLLOWS) {
        buffer_add_string(out, MARK_FOLLOWS);
        link_format(out, marks->follows);
        buffer_add_string(out, "\",");
    } else if (marks->start != START_NONE) {
        buffer_add_string(out, marks->start == START_FILE ? MARK_FILE : MARK_STREAM);
    }
    if (marks->unchained)
        buffer_printf(out, MARK_UNCHAINED "%llu,", (unsigned long long)marks->unchained);
    if (marks->digest.text[0])
        buffer_printf(out, MARK_DIGEST "%s\",", marks->digest.text);
}

void chain_append(struct chain *chain, struct chain_head *head, const struct chain_marks *marks,
                  struct slice record, struct buffer *out)
{
    size_t start = buffer_length(out);
    buffer_add(out, SLICE(LOG_LINE_START));
    buffer_add_number(out, ++head->seq);
    buffer_add_char(out, ',');
    if (!chain->mac) {
        buffer_printf(out, MARK_KEYLESS "%.*s\n", SLICE_ARGS(slice_after(record, 1)));
        return;
    }
    if (marks)
        add_marks(out, marks);
    buffer_add(out, slice_after(slice_first(record, record.length - 1), 1));

    head->link = chain_link(chain, head->link, slice_after(buffer_slice(out), start));
    head->linked = head->seq;
    buffer_add(out, SLICE(LOG_LINK_START));
    link_format(out, head->link);
    buffer_add(out, SLICE(LINK_END "\n"));
}

static bool take_quoted(struct slice *text, struct slice *value)
{
    return slice_cut(*text, '"', value, text) && slice_skip(text, SLICE(","));
}

static bool parse_marks(struct slice text, struct chain_marks *marks)
{
    struct slice value;
    *marks = (struct chain_marks){0};
    marks->start = slice_skip(&text, SLICE(MARK_FILE))      ? START_FILE
                   : slice_skip(&text, SLICE(MARK_STREAM))  ? START_STREAM
                   : slice_skip(&text, SLICE(MARK_FOLLOWS)) ? START_FOLLOWS
                                                            : START_NONE;
    if (marks->start == START_FOLLOWS &&
        !(take_quoted(&text, &value) && link_parse(value, &marks->follows)))
        return false;
    if (slice_skip(&text, SLICE(MARK_UNCHAINED)) &&
        !(slice_cut(text, ',', &value, &text) &&
          slice_to_number(value, INT64_MAX, &marks->unchained)))
        return false;
    if (!slice_skip(&text, SLICE(MARK_DIGEST)))
        return true;
    if (!take_quoted(&text, &value) || value.length != sizeof marks->digest.text - 1)
        return false;
    memcpy(marks->digest.text, value.data, value.length);
    return true;
}

bool chain_parse(struct slice text, struct chained_line *line)
{
    if (!slice_chop(&text, SLICE(LINK_END)) || text.length < LINK_DIGITS ||
        !link_parse(slice_after(text, text.length - LINK_DIGITS), &line->link))
        return false;
    text.length -= LINK_DIGITS;
    if (!slice_chop(&text, SLICE(LOG_LINK_START)))
        return false;
    line->covered = text;
    return log_take_seq(&text, &line->seq) && parse_marks(text, &line->marks);
}

bool chain_allows_keyless(const char *action)
{
    return slice_starts_with(slice_of(action), SLICE("policy_"));
}

enum unchained_kind chain_classify(struct slice text, uint64_t *seq)
{
    json_auto_t *record =
        json_loadb(text.data, text.length, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    *seq = (uint64_t)LARGER(json_count(record, "seq"), 0);
    if (!record)
        return text.length && (text.data[0] == '{' || !text.data[0]) ? UNCHAINED_TORN
                                                                     : UNCHAINED_JUNK;
    bool is_keyless = json_is_true(json_object_get(record, "keyless")) &&
                      strcmp(json_text(record, "kind"), "admin") == 0 &&
                      chain_allows_keyless(json_text(record, "action"));
    return !*seq ? UNCHAINED_JUNK : is_keyless ? UNCHAINED_KEYLESS : UNCHAINED_RECORD;
}
