/*
 * A home's certificate authority, and the one that is to succeed it. During the overlap sandboxes
 * are given the roots of both while the old one still signs, so none meets a leaf that it has not
 * had time to trust. Then the new one signs, and the old one is dropped.
 *
 * Keys, certificates and that moment are one file, so a crash cannot part them. The public files
 * beside it are copies, mended whenever they differ.
 */
#pragma once

#include "certs/issuer.h"

#include <openssl/sha.h>

#define CA_REMEDY "replace it with `eclusa ca rotate` or `eclusa ca import`"

struct ca {
    struct issuer current;
    struct issuer next; /* if there is an overlap */
    int64_t overlap_end;
    bool hurried; /* `current` was put in at once, and its forerunners must sign no more */
    uint8_t file_digest[SHA256_DIGEST_LENGTH]; /* of the text that it was read from */
};

/* Where a CA is kept, and what protects it there. */
struct ca_place {
    const char *home;
    struct buffer passphrase, mac_key;
};

void ca_place_close(struct ca_place *place);

/* False for a home that has never had one. */
bool ca_exists(const char *home);

/* Only reads, so it needs no lock. Close the CA in any case. */
MUST_USE bool ca_read(struct ca *ca, const struct ca_place *place, struct error *error);
void ca_close(struct ca *ca);

/* Whether reading it again, which takes milliseconds, would give the same. */
bool ca_is_unchanged(const struct ca *ca, const char *home);

static inline bool ca_overlaps(const struct ca *ca)
{
    return ca->next.key != NULL;
}

/* Ends the overlap if it is due by `now`, and says whether it did. */
bool ca_advance(struct ca *ca, int64_t now);

/* These append PEM: the one or two roots that a sandbox needs, and then also the system's. */
void ca_roots(const struct ca *ca, struct buffer *out);
MUST_USE bool ca_bundle(const struct ca *ca, struct buffer *out, struct error *error);

/* The rest write, and the caller holds the home's lock. */

/* Reads a CA that can sign now, making it if the home never had one. Close it in any case. */
MUST_USE bool ca_open(struct ca *ca, const struct ca_place *place, struct error *error);

/* Replaces the CA, or fails and does not. `ca_mend` follows in either case. */
MUST_USE bool ca_save(const struct ca *ca, const struct ca_place *place, struct error *error);

/* Brings the public files up to date, if the roots have changed since they were written. */
MUST_USE bool ca_mend(const struct ca *ca, const char *home, struct error *error);

/* Makes the bundle's two files, PEM and Java's, or brings them up to date. */
MUST_USE bool ca_publish_bundle(const struct ca *ca, const char *home, struct error *error);
