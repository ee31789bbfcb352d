/* Undoes a body's gzip or deflate, a bounded piece at a time. */
#pragma once

#include "common/buffer.h"

#include <zlib.h>

#define INFLATED_PIECE_MAX (32 * KIB)

/* All zeroes is one that has seen nothing. */
struct inflater {
    z_stream zlib;
    struct buffer input;
    bool started, in_member, may_have_more;
};

/* Whether it can undo this coding. */
bool inflater_knows(struct slice coding);

/* Feed it only once `inflater_read` has had nothing to give. */
void inflater_feed(struct inflater *inflater, struct slice data);

/* Appends the next piece, if there is one. False if the input is damaged. */
MUST_USE bool inflater_read(struct inflater *inflater, struct buffer *out);

/* Whether the input could end here. */
bool inflater_is_whole(const struct inflater *inflater);
void inflater_free(struct inflater *inflater);
