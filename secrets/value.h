/* The way to a secret's value. Nothing outside this folder includes it. */
#pragma once

#include "secrets/secret.h"

struct slice secret_value(const struct secret *secret);
struct source_login secret_login(const struct secret *secret);

/* Why a value could not be this secret's, as in "is empty"; or NULL. */
const char *secret_value_fault(const struct secret *secret, struct slice value);

/* Adds or replaces a secret, copying all that it is given. */
void secrets_put(struct secrets *secrets, const struct secret *secret, struct slice value);
void secrets_put_with_login(struct secrets *secrets, const struct secret *secret,
                            struct slice value, struct source_login login);
