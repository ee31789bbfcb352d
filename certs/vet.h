/*
 * Judges an issuer by the sum of what strict clients ask: OpenSSL under X509_STRICT, as Python has
 * it from 3.13, and Go, Java and Chromium.
 */
#pragma once

#include "certs/issuer.h"

/*
 * Appends a line to `faults` for each reason that one of them would refuse its leaves. Those are
 * for `hosts`, or with none for any name at all.
 */
void vet_issuer(const struct issuer *issuer, const struct host *hosts, size_t host_count,
                struct buffer *faults);

/* Appends the name constraints of its chain, if it has any: "only a.example, not b.a.example". */
void vet_describe_constraints(const struct issuer *issuer, struct buffer *out);
