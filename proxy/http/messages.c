#include "proxy/http/messages.h"

/* RFC 6455, section 5.2. A server's frames have no masking key. */
static size_t size_of_prefix(const struct messages *messages)
{
    if (messages->kind == MESSAGES_GRPC)
        return 5;
    unsigned length = messages->prefix_length < 2 ? 0 : messages->prefix[1] & 127;
    return length == 127 ? 10 : length == 126 ? 4 : 2;
}

static uint64_t size_of_payload(const struct messages *messages)
{
    if (messages->prefix_length == 2)
        return messages->prefix[1] & 127;
    uint64_t size = 0;
    for (size_t i = messages->kind == MESSAGES_GRPC ? 1 : 2; i < messages->prefix_length; i++)
        size = size << 8 | messages->prefix[i];
    return size;
}

bool messages_end_with(struct messages *messages, struct slice data)
{
    while (messages->kind != MESSAGES_NONE && data.length) {
        size_t taken = messages->left ? (size_t)SMALLER(messages->left, data.length) : 1;
        if (messages->left)
            messages->left -= taken;
        else
            messages->prefix[messages->prefix_length++] = (uint8_t)data.data[0];
        data = slice_after(data, taken);
        if (messages->prefix_length == size_of_prefix(messages)) {
            messages->left = size_of_payload(messages);
            messages->prefix_length = 0;
        }
    }
    return messages->kind != MESSAGES_NONE && !messages->left && !messages->prefix_length;
}
