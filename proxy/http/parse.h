/*
 * The syntax of HTTP/1.1 heads (RFC 9112), read strictly. Whatever two parsers could read in two
 * ways is refused: a bare LF, a folded line, a space before a colon, two ways of giving a length.
 */
#pragma once

#include "proxy/http/validate.h"

/* Remembers how far an incomplete block has been searched. All zeroes is a fresh start. */
struct head_parser {
    size_t scanned, lines;

    struct envelope envelope; /* of the last head */
};

/*
 * Reads the block of lines that `input` starts with. Returns PART_NONE, PART_MALFORMED, or
 * PART_HEAD with the bytes that it took in `*size`. A reply's body is given as if its request had
 * been a GET.
 */
struct part head_parse(struct head_parser *parser, enum block block, struct slice input,
                       size_t *size);
