#include "proxy/net/socks.h"

#include "common/wire.h"

#define PASSWORD_VERSION 1
#define COMMAND_CONNECT 1

enum address_type {
    TYPE_IPV4 = 1,
    TYPE_NAME = 3,
    TYPE_IPV6 = 4,
};

static enum socks_result conclude(struct slice *input, const struct cursor *cursor, char version,
                                  bool sound)
{
    if (input->length && input->data[0] != version)
        return SOCKS_MALFORMED;
    if (cursor->broken)
        return SOCKS_INCOMPLETE;
    if (!sound)
        return SOCKS_MALFORMED;
    *input = cursor->rest;
    return SOCKS_READ;
}

enum socks_result socks_read_greeting(struct slice *input, enum socks_method *method)
{
    struct cursor cursor = {slice_after(*input, 1), false};
    struct slice offered = cursor_counted(&cursor, 1);
    *method = slice_has(offered, SOCKS_PASSWORD)      ? SOCKS_PASSWORD
              : slice_has(offered, SOCKS_NO_PASSWORD) ? SOCKS_NO_PASSWORD
                                                      : SOCKS_NO_METHOD;
    return conclude(input, &cursor, SOCKS_VERSION, true);
}

enum socks_result socks_read_password(struct slice *input, struct slice *user,
                                      struct slice *password)
{
    struct cursor cursor = {slice_after(*input, 1), false};
    *user = cursor_counted(&cursor, 1);
    *password = cursor_counted(&cursor, 1);
    return conclude(input, &cursor, PASSWORD_VERSION, true);
}

static bool read_host(struct cursor *cursor, struct host *host)
{
    struct address address;
    struct error unused;
    uint8_t ipv4[4];
    switch (cursor_number(cursor, 1)) {
    case TYPE_NAME:
        return host_parse(cursor_counted(cursor, 1), host, &unused);
    case TYPE_IPV4:
        cursor_copy(cursor, ipv4, sizeof ipv4);
        address = address_from_ipv4(ipv4);
        break;
    case TYPE_IPV6:
        cursor_copy(cursor, &address, sizeof address);
        break;
    default:
        return false;
    }
    host_from_address(address, host);
    return true;
}

enum socks_result socks_read_request(struct slice *input, bool *connects, struct authority *to)
{
    struct cursor cursor = {slice_after(*input, 1), false};
    *connects = cursor_number(&cursor, 1) == COMMAND_CONNECT;
    cursor_bytes(&cursor, 1); /* reserved */
    bool sound = read_host(&cursor, &to->host);
    to->port = (uint16_t)cursor_number(&cursor, 2);
    return conclude(input, &cursor, SOCKS_VERSION, !*connects || (sound && to->port));
}

void socks_write_method(struct buffer *out, enum socks_method method)
{
    wire_put_number(out, SOCKS_VERSION, 1);
    wire_put_number(out, method, 1);
}

void socks_write_verdict(struct buffer *out, bool right_password)
{
    wire_put_number(out, PASSWORD_VERSION, 1);
    wire_put_number(out, !right_password, 1);
}

/* The address that we connected from is none of the sandbox's business, so it is all zeroes. */
void socks_write_reply(struct buffer *out, enum socks_reply reply)
{
    const uint8_t message[10] = {SOCKS_VERSION, (uint8_t)reply, 0, TYPE_IPV4};
    BUFFER_PUSH(out, message);
}
