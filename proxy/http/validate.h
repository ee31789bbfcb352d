/*
 * What makes a head acceptable, in either version of HTTP. A head that has passed can be written in
 * either, and is then one message, with the framing that `body` says.
 */
#pragma once

#include "proxy/http/stream.h"

#define METHOD_LENGTH_MAX 64

enum block {
    BLOCK_REQUEST,
    BLOCK_REPLY,
    BLOCK_TRAILERS,
};

/* What the version adds to a head. */
struct envelope {
    bool old_version; /* HTTP/1.0 */
    bool last_on_connection;
    bool framed, goes_on; /* HTTP/2; and its frames have not yet ended the message */
};

/* Each step returns NULL, or what is wrong. */
typedef const char *flaw;

extern const char target_too_long[], head_too_long[], too_many_fields[];

flaw validate_method(struct slice method);

/* Each puts what it has checked in the head. The target needs the method to be there. */
flaw validate_target(struct slice target, struct head *head);
flaw validate_field(struct head *head, struct slice name, struct slice value);

/* Last of all: finds the body, and takes out the fields that concern only the connection. */
flaw validate_block(struct head *head, enum block block, struct envelope *envelope);

static inline struct part part_malformed(unsigned status, const char *fault)
{
    return (struct part){.kind = PART_MALFORMED, .status = status, .fault = fault};
}

struct part part_faulty(flaw wrong);
