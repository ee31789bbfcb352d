/* One request to an instance's admin socket. Unlike `instances_ask`, it never waits. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/json.h"

struct top_call {
    int fd; /* to be polled for input; -1 while none is under way */
    int64_t began;
    struct buffer received;
};

/* `socket` is its path. With a body it is a POST. On failure, errno says why. */
MUST_USE bool top_call_start(struct top_call *call, const char *socket, const char *route,
                             const json_t *body);

/*
 * Reads what has come. Once the call is over, closes it and returns the reply, which has `error`
 * and `message` if the instance refused, or gave no whole answer (CALL_UNANSWERED).
 */
MUST_USE json_t *top_call_finish(struct top_call *call);
#define CALL_UNANSWERED "unreachable"

void top_call_close(struct top_call *call);
