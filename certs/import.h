/* Finds a key and its chain among the PEM files that a person gives, in any order. */
#pragma once

#include "certs/issuer.h"

/* All zeroes is an empty one. */
struct import {
    certificate_list *certificates;
    struct buffer key; /* PEM */
    const char *key_file;
};

void import_close(struct import *import);

/* Reads all the files. Together they must hold one key, and some certificates. */
MUST_USE bool import_read(struct import *import, const char *const *files, size_t count,
                          struct error *error);

bool import_needs_passphrase(const struct import *import);

/* The chain goes as far up as the certificates allow. Nothing is judged yet: see certs/vet.h. */
MUST_USE bool import_assemble(struct import *import, struct slice passphrase, struct issuer *issuer,
                              struct error *error);
