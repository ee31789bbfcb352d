/* Follows the messages of gRPC, or the frames of a WebSocket's server, only to know where each
 * ends. */
#pragma once

#include "common/slice.h"

/* All zeroes is a body that has none. */
struct messages {
    enum {
        MESSAGES_NONE,
        MESSAGES_GRPC,
        MESSAGES_WEBSOCKET
    } kind;
    uint8_t prefix[10];
    size_t prefix_length;
    uint64_t left; /* of the payload */
};

/* Takes the body's next bytes, and says whether a message ends with the last of them. */
bool messages_end_with(struct messages *messages, struct slice data);
