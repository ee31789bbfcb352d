/* Spellings of bytes: escapes that keep outside text from acting as anything else, and codes. */
#pragma once

#include "common/buffer.h"

/* For a terminal: control characters, direction overrides and broken UTF-8 become "\xNN". */
void text_add_printable(struct buffer *out, struct slice text);

/* A JSON string, with its quotes. It holds only printable UTF-8; a stray byte becomes "\u00NN". */
void text_add_json(struct buffer *out, struct slice text);

/* Takes a JSON string off the front. False unless it has only the spellings that we write. */
MUST_USE bool text_skip_json(struct slice *text);

/* One word for a POSIX shell, quoted if it needs to be. */
void text_add_shell_word(struct buffer *out, struct slice text);

/* Without the byte order marks that it starts with. */
struct slice text_skip_marks(struct slice text);

/* The offset of the character that has `count` before it, in UTF-8; or the text's length. */
size_t text_offset_of_character(struct slice text, size_t count);

void text_add_hex(struct buffer *out, struct slice bytes);
void text_add_base64(struct buffer *out, struct slice bytes);
MUST_USE bool text_decode_hex(struct buffer *out, struct slice text);
MUST_USE bool text_decode_base64(struct buffer *out, struct slice text);

/* The byte that `text` starts by spelling as "%NN", or -1. */
int text_percent_escape(struct slice text);

/* Spells as "%NN" all but the characters that RFC 3986 leaves unreserved. */
void text_encode_percent(struct buffer *out, struct slice text);

/* Decodes "%NN" once. A "%" that starts no escape stays. */
void text_decode_percent(struct buffer *out, struct slice text);
