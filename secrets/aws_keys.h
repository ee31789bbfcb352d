/*
 * The value of an AWS secret. The store holds it as one JSON object, in the shape that a
 * `credential_process` prints.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

enum aws_part {
    AWS_KEY_ID,
    AWS_SECRET_KEY,
    AWS_SESSION_TOKEN, /* empty for a key that does not expire */
    AWS_PART_COUNT
};

struct aws_keys {
    struct buffer parts[AWS_PART_COUNT];
};

/* The environment variable in which AWS's clients look for a part. */
const char *aws_variable(enum aws_part part);

/*
 * Reads that object, or the keys as people have them: what STS or IAM answers, one profile of a
 * credentials file, a shell's assignments, the console's CSV file, or "ID:SECRET[:TOKEN]". Free the
 * keys in any case.
 */
MUST_USE bool aws_keys_read(struct slice text, struct aws_keys *keys, struct error *error);
void aws_keys_write(const struct aws_keys *keys, struct buffer *out);
void aws_keys_free(struct aws_keys *keys);
