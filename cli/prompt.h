/* Reads a secret's value, or a passphrase, from whoever runs the command. */
#pragma once

#include "cli/command.h"

/* From a terminal, one line, unseen, after "WHAT for NAME". From anything else, all there is. */
MUST_USE bool prompt_for_secret(struct invocation *invocation, const char *what, struct slice name,
                                struct buffer *value);

/* The same from `terminal`, unless a run of that home shares it, or does not say. */
MUST_USE bool prompt_on_terminal(const struct home *home, int terminal, const char *what,
                                 struct slice name, struct buffer *value, struct error *error);
