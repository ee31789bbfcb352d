/* The way to a secret's value. Nothing outside this folder includes it. */
#pragma once

#include "secrets/secret.h"

struct slice secret_value(const struct secret *secret);
struct source_login secret_login(const struct secret *secret);

/* Checks what was typed or fetched, and puts it in an empty buffer as the store spells it. */
MUST_USE bool secret_value_read(const struct secret *secret, struct slice given,
                                struct buffer *value, struct error *error);

/* Adds or replaces a secret, copying all that it is given. */
void secrets_put(struct secrets *secrets, const struct secret *secret, struct slice value,
                 struct source_login login);
