/* Runs the HTTP/1.1 codec over bytes in memory, and keeps the messages that it finds there. */
#pragma once

#include "common/head.h"
#include "proxy/http/stream.h"
#include "tests/fuzz/fuzz.h"

struct utterance {
    struct head *head, *trailers;
    struct buffer body;
    size_t end; /* its offset in the bytes; 0 if the message was not whole */
};

struct talk {
    struct slice request;     /* that each reply answers; empty if these are requests */
    struct buffer utterances; /* of struct utterance */
    enum part_kind ending;    /* PART_END if the connection could carry no more HTTP */
};

/* The connection ends after the bytes. With `dice`, they arrive in pieces. Needs `loop_open`. */
void talk_read(struct talk *talk, struct slice request, struct slice bytes, struct dice *dice);
void talk_free(struct talk *talk);

/*
 * Requires that any split reads the same; that llhttp frames the messages as we do; and that once
 * they are written for the other side, both read the same again, and nothing cut as whole.
 */
void talk_check(struct slice request, struct slice bytes);

/* Appends the bytes, with each of the first few "<8K>" replaced by that many letters. */
void talk_stretch(struct buffer *out, struct slice bytes);
