/* Between HTTP/2's blocks of fields and heads. */
#pragma once

#include "proxy/http/validate.h"

#include <nghttp2/nghttp2.h>

/* A block as it comes in. nghttp2 does not hold a peer to a limit on its size, so this does. */
struct http2_block {
    struct buffer text, cookies;
    struct buffer fields; /* where each lies in the text */
    size_t size;
    bool cookies_sensitive;
    flaw wrong;
};

void http2_block_add(struct http2_block *block, struct slice name, struct slice value,
                     bool sensitive);

/* Empties the block, and returns PART_HEAD or PART_MALFORMED. `ends` is END_STREAM. */
struct part http2_block_finish(struct http2_block *block, enum block kind, bool ends);
void http2_block_clear(struct http2_block *block);
void http2_block_free(struct http2_block *block);

/* A head as it goes out. It points into the head, and into itself. */
struct http2_fields {
    nghttp2_nv items[HEAD_FIELDS_MAX + 32];
    size_t count;
    struct buffer path;
    char status[20], length[20];
};

/* `scheme` is a request's. Trailers have neither a method nor a status. Free it afterwards. */
void http2_fields_make(struct http2_fields *fields, const struct head *head, enum scheme scheme);
void http2_fields_free(struct http2_fields *fields);
