/* Java reads no PEM, so it gets the same certificates as a trust store in its own format, JKS. */
#pragma once

#include "common/buffer.h"

/* Appends a store of the bundle's certificates. Its password is Java's usual one, "changeit". */
void keystore_from_bundle(struct slice pem, struct buffer *out);
