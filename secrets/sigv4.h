/*
 * AWS Signature Version 4. The client's own signature only says which region and service to sign
 * for: it was made with placeholders, so there is nothing in it to verify.
 */
#pragma once

#include "common/head.h"
#include "secrets/aws_keys.h"

#define SIGV4_DATE "X-Amz-Date"
#define SIGV4_TOKEN "X-Amz-Security-Token"
#define SIGV4_PAYLOAD "X-Amz-Content-Sha256"

struct body_hash {
    char text[65]; /* SHA-256, in hexadecimal */
};

struct body_hash sigv4_hash_body(struct slice body);

/* What a signature covers besides the head. */
struct sigv4 {
    char region[64], service[64];
    struct body_hash payload; /* or a word for none; empty while that waits for the body */
    bool needs_payload;       /* as a header, which the request lacks */
    char time[sizeof "20270331T093000Z"];
};

enum sigv4_reading {
    SIGV4_ABSENT,
    SIGV4_READ,
    SIGV4_REFUSED, /* the error names the client's setting that avoids it */
};

/* From the request's Authorization, or else its presigned URL. */
MUST_USE enum sigv4_reading sigv4_read(const struct head *request, struct sigv4 *sigv4,
                                       struct error *error);

/* Appends the value of Authorization for a head that is otherwise complete. */
void sigv4_sign(const struct sigv4 *sigv4, const struct aws_keys *keys, const struct head *head,
                struct buffer *out);
