/*
 * A home's certificate authority. Its encrypted key and its certificate are one file, so a crash
 * cannot part them. The public files beside it are copies, mended whenever they differ.
 */
#pragma once

#include "certs/certificate.h"

struct ca {
    X509 *certificate;
    EVP_PKEY *key;
    struct buffer pem; /* the certificate */
};

/* Opens the CA, making it if the home never had one. It takes the home's lock. */
MUST_USE bool ca_open(struct ca *ca, const char *home, const char *passphrase, struct error *error);
void ca_close(struct ca *ca);

/*
 * The file of the system's roots, or NULL. SSL_CERT_FILE has no say: in a shell that has run
 * `eclusa env`, it names a bundle that holds our own CA, and that a sandbox may be able to write.
 */
const char *system_roots_file(void);

/* Appends the CA's certificate and then the system's roots. */
MUST_USE bool ca_bundle(const struct ca *ca, struct buffer *out, struct error *error);

/* Brings the bundle's two files, PEM and Java's, up to date. It takes the home's lock. */
MUST_USE bool ca_publish_bundle(const struct ca *ca, const char *home, struct error *error);
