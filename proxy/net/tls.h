/* How TLS is set up on each side. Both speak 1.2 and 1.3, with the system's ciphers and groups. */
#pragma once

#include "certs/openssl.h"
#include "common/host.h"

#include <openssl/ssl.h>

#define TRUST_FILES_MAX 64

/* The name that a client's hello must agree with, and whether it did not. */
struct expected_name {
    const struct host *host;
    bool mismatched;
};

/* For a client, who is shown `leaf`. `expected` must outlive the handshake. NULL is failure. */
SSL *tls_accepting(X509 *leaf, certificate_list *chain, EVP_PKEY *key,
                   struct expected_name *expected);

/* For an origin, who must prove to be `host`. There is no way to ask for less. NULL is failure. */
SSL *tls_connecting(const struct host *host);

/* A client is always offered HTTP/2, and an origin only after this. */
void tls_offer_http2(SSL *tls);
bool tls_chose_http2(const SSL *tls);

/* Trusts more roots than the system's, for the hosts that match `pattern`, or all if it is empty.
 */
MUST_USE bool tls_trust(struct slice pattern, struct slice pem, struct error *error);

/* Checks that `tls_trust` would take this. */
MUST_USE bool tls_check_roots(struct slice pem, struct error *error);
