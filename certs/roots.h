/*
 * The system's root certificates, on demand. Parsing all of them takes OpenSSL tens of
 * milliseconds and most of a megabyte, and a sandbox's origins need only a few. So the bundle is
 * indexed by subject when it is first needed, and a root is parsed when a chain names it.
 */
#pragma once

#include <openssl/x509_vfy.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * The file of the system's roots, or NULL. SSL_CERT_FILE has no say: in a shell that has run
 * `eclusa env`, it names a bundle that holds our own CA, and that a sandbox may be able to write.
 */
const char *system_roots_file(void);

/*
 * Reads a bundle's next entry of this kind, for OPENSSL_free, and is false at its end. It passes
 * over those that are not sound PEM or lack a certificate's outline, and parses nothing.
 */
bool roots_read_next(BIO *pem, const char *label, uint8_t **der, long *length);

/* Opens the bundle now, for a process that will not be able to when it needs it. */
void roots_open(void);

/* Adds to the store every root that may have issued the certificate. It verifies nothing. */
void roots_add_issuers(X509_STORE *store, const X509 *certificate);
