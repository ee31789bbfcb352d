/*
 * The messages about a request that an ask rule holds: a worker's petition, and the keeper's
 * answers. A petition gets one answer at once, and one more if that was ANSWER_WAIT.
 */
#pragma once

#include "common/buffer.h"
#include "common/url.h"

/* Of the methods, path and query together. A person must be able to read all that they approve. */
#define PETITION_TEXT_MAX (4 * KIB)
#define PETITION_NOTE_MAX KIB /* where a rule's name or reason is cut off */

#define APPROVAL_ID_LENGTH 12 /* hexadecimal digits */
#define SIZE_UNKNOWN UINT64_MAX

struct petition {
    uint64_t ticket; /* the worker's own number for it, which it never uses again */
    struct slice rule, reason;

    /* Two requests are the same to an approval if they agree in all of these. */
    struct slice sandbox;
    struct slice method, overrides; /* the second separated by commas */
    bool websocket;
    uint16_t port;
    enum scheme scheme;
    struct slice host;
    struct slice path, query; /* the second with its "?" */
    uint64_t body_size;
    struct slice secrets; /* their names, separated by commas */
    struct slice terms;   /* all that the decision grants, for comparing only */
    uint64_t fingerprint; /* of the rule */

    struct slice identity; /* those as one string of bytes; `petition_read` sets it */
};

bool petition_is_too_long(const struct petition *petition);
void petition_write(const struct petition *petition, struct buffer *out);

/* False if no sound worker would have sent it. Its slices point into `message`, and are any bytes.
 */
MUST_USE bool petition_read(struct slice message, struct petition *petition);

enum answer {
    ANSWER_NONE, /* yet; this is never sent */
    ANSWER_WAIT,
    ANSWER_ALLOW,
    ANSWER_DENY,
    ANSWER_NO_ROOM,
};
