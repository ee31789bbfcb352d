/* Certificates in words. Returned by value, for use in an argument list. */
#pragma once

#include "certs/certificate.h"

struct description {
    char text[200]; /* cut short if need be */
};

struct description describe_name(const X509_NAME *name);
struct description describe_subject(const X509 *certificate);
struct description describe_fingerprint(const X509 *certificate); /* SHA-256, in hexadecimal */
struct description describe_time(int64_t time);
