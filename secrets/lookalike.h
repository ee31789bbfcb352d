/* Guesses whether an environment variable holds a credential. It errs towards yes. */
#pragma once

#include "common/slice.h"

/* By a word in it, such as TOKEN or PASSWORD. */
bool name_suggests_credential(struct slice name);

/* By a well-known token's shape, a private key, or a URL with a password, anywhere in it. */
bool value_suggests_credential(struct slice value);
