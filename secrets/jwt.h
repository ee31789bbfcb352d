/* The token with which a GitHub App proves who it is: RFC 7519, signed with RS256. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* `pem` is the App's private key. */
MUST_USE bool jwt_check_key(struct slice pem, struct error *error);

/* Fills an empty buffer, which is marked secret. */
MUST_USE bool jwt_make(struct slice app, struct slice pem, struct buffer *jwt, struct error *error);
