/* Has llhttp, the parser of Node.js, read a message too. Without llhttp, this does nothing. */
#pragma once

#include "tests/fuzz/support/talk.h"

enum author {
    AUTHOR_PEER, /* llhttp may refuse it, but must not frame it otherwise */
    AUTHOR_US,   /* and may refuse only a method or a target that it does not know */
};

/* `bytes` is all that there is of one message. `request` is as in `struct talk`. */
void second_opinion_check(struct slice request, struct slice bytes, const struct utterance *ours,
                          enum author author);
