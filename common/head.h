/*
 * The head of an HTTP request or reply, or a block of trailers, in no particular HTTP version.
 *
 * `fields` holds the end-to-end fields, in the order and letter case that they came in. What
 * concerned only the connection has been taken out by the codec, which also vouches for the syntax
 * of every slice here. A head is one allocation, and its slices point into it.
 */
#pragma once

#include "common/buffer.h"
#include "common/url.h"

#define HEAD_SIZE_MAX (64 * KIB)
#define HEAD_FIELDS_MAX 256
#define HEAD_TARGET_MAX (16 * KIB)

/* The fields that eclusa itself reads. */
enum field_kind {
    FIELD_OTHER,
    FIELD_HOST,
    FIELD_METHOD_OVERRIDE,
    FIELD_CONTENT_LENGTH,
    FIELD_TRANSFER_ENCODING,
    FIELD_TE,
    FIELD_CONNECTION,
    FIELD_UPGRADE,
    FIELD_PROXY_AUTHORIZATION,
    FIELD_HOP_BY_HOP, /* the rest of those that are never forwarded */
};

struct field {
    struct slice name, value;
    enum field_kind kind;
    bool secret;    /* the value holds a credential of ours: wipe it, never index or log it */
    bool unindexed; /* its sender kept it out of HTTP/2's compression table, and so do we */
};

enum body {
    BODY_NONE,
    BODY_SIZED,       /* `length` bytes: at least one, except in a reply that may have trailers */
    BODY_STREAMED,    /* ends when its sender says so, perhaps with trailers */
    BODY_UNTIL_CLOSE, /* ends with the connection: an old-style reply, or a tunnel */
};

struct head {
    /* A request. `url.authority.data` is NULL unless the request line named the host. */
    struct slice method;
    struct url url;
    struct slice proxy_authorization;
    bool secret_target; /* its query holds a credential of ours */

    /* A reply. */
    unsigned status;
    struct slice phrase;

    bool websocket; /* a request for one, or the 101 that grants it */
    enum body body;
    uint64_t length; /* Content-Length's value; a reply to HEAD has one but no body */

    size_t count, capacity;
    struct field fields[];
};

/* A head with room for `capacity` fields. Unless `text` is NULL, it is moved to a copy inside. */
struct head *head_new(size_t capacity, struct slice *text);
void head_free(struct head *head);
DEFINE_CLEANUP(struct head, head_free)

/* A head with no fields yet, whose other slices still point into `original`. */
struct head *head_derive(const struct head *original, size_t capacity);

/* Only the fields, with their text. */
struct head *head_copy_fields(const struct head *original);

bool head_is_grpc(const struct head *head);

void head_add(struct head *head, struct field field);
void head_remove(struct head *head, size_t index);
const struct field *head_find(const struct head *head, enum field_kind kind);

enum field_kind field_kind_of(struct slice name);

/* Ignores letter case, and takes "_" for "-" as CGI and the frameworks built on it do. */
bool field_name_equal(struct slice a, struct slice b);

/* RFC 9110, section 5.6.2 and section 5.5. */
bool http_is_token(struct slice text);
bool http_is_field_value(struct slice text);

/* Takes the next element off a comma-separated list, skipping empty ones. */
bool http_list_next(struct slice *list, struct slice *element);
bool http_list_has(struct slice list, struct slice element);

/* Appends the "user:password" of a value that is "Basic" and base64. */
MUST_USE bool http_decode_basic(struct slice value, struct buffer *pair);
