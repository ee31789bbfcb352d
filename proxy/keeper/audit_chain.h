/*
 * The chain that makes the audit log tamper-evident, and the layout of a line:
 *
 *     {"seq":N, MARKS "time":..., "chain":"LINK"}
 *
 * A link is HMAC-SHA-256, cut to 128 bits, of the link before it and of the line up to
 * `,"chain"`. The marks stand before anything that a worker wrote, so that none can forge one.
 * docs/audit.md says what each means.
 */
#pragma once

#include "common/log_reader.h"
#include "policy/revision.h"
#include "secrets/keyring.h"

#include <openssl/types.h>

#define LINK_SIZE 16

/* Of more unchained bytes than this, a record notes only how many there are. */
#define UNCHAINED_DIGEST_MAX LOG_LINE_MAX

struct link {
    uint8_t bytes[LINK_SIZE];
};

struct chain {
    EVP_MAC_CTX *mac; /* NULL without the key */
};

/* How far a log has got. All zeroes is its beginning. */
struct chain_head {
    uint64_t seq;    /* of the last record */
    uint64_t linked; /* of the last that has a link */
    struct link link;
};

/* What a record says of the lines before it, when the last of those is not a chained record. */
struct chain_marks {
    enum chain_start {
        START_NONE,
        START_FILE,    /* the chain begins here */
        START_STREAM,  /* so does one instance's own */
        START_FOLLOWS, /* it comes from another file */
    } start;
    struct link follows;
    uint64_t unchained;   /* bytes since the last chained record, or the start of the file */
    struct digest digest; /* of those, or empty */
};

struct chained_line {
    uint64_t seq;
    struct chain_marks marks;
    struct slice covered;
    struct link link;
};

MUST_USE bool chain_open(struct chain *chain, const struct keyring *keyring, struct error *error);
void chain_close(struct chain *chain);

/* Appends `record`, a JSON object, as the line after `head`, which moves. `marks` may be NULL. */
void chain_append(struct chain *chain, struct chain_head *head, const struct chain_marks *marks,
                  struct slice record, struct buffer *out);

/* False if the line does not have the layout of a chained record. */
MUST_USE bool chain_parse(struct slice text, struct chained_line *line);

/* The link that a line must have, if it comes after `before`. */
struct link chain_link(struct chain *chain, struct link before, struct slice covered);

/* Only edits of a policy, which need the key for nothing else, may be recorded without it. */
bool chain_allows_keyless(const char *action);

enum unchained_kind {
    UNCHAINED_KEYLESS, /* a record that may be without a link, and says that it is */
    UNCHAINED_RECORD,  /* any other */
    UNCHAINED_TORN,    /* the start of one, or the zeroes that a power cut can leave */
    UNCHAINED_JUNK,
    UNCHAINED_KINDS
};

/* For any other line. It sets `*seq` to a record's, or else to 0. */
enum unchained_kind chain_classify(struct slice text, uint64_t *seq);

bool link_equal(struct link a, struct link b);
void link_format(struct buffer *out, struct link link);
MUST_USE bool link_parse(struct slice text, struct link *link);
