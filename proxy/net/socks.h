/*
 * The server's side of SOCKS5 (RFC 1928), with passwords (RFC 1929). Each reader takes one message
 * off the front of `input`, and leaves that alone unless it returns SOCKS_READ.
 */
#pragma once

#include "common/host.h"

#define SOCKS_VERSION 5

enum socks_result {
    SOCKS_INCOMPLETE,
    SOCKS_MALFORMED,
    SOCKS_READ,
};

enum socks_method {
    SOCKS_NO_PASSWORD = 0,
    SOCKS_PASSWORD = 2,
    SOCKS_NO_METHOD = 0xff,
};

enum socks_reply {
    SOCKS_SUCCEEDED,
    SOCKS_FAILED,
    SOCKS_NOT_ALLOWED,
    SOCKS_HOST_UNREACHABLE = 4,
    SOCKS_UNSUPPORTED = 7,
};

/* `method` becomes the best of those offered: a password, if the client has one. */
enum socks_result socks_read_greeting(struct slice *input, enum socks_method *method);
enum socks_result socks_read_password(struct slice *input, struct slice *user,
                                      struct slice *password);

/* `connects` is false for the other commands, whose `to` means nothing. */
enum socks_result socks_read_request(struct slice *input, bool *connects, struct authority *to);

void socks_write_method(struct buffer *out, enum socks_method method);
void socks_write_verdict(struct buffer *out, bool right_password);
void socks_write_reply(struct buffer *out, enum socks_reply reply);
