/* The options of `secret set` that say where a value comes from, and how long it lasts. */
#pragma once

#include "cli/command.h"
#include "secrets/change.h"

extern struct option source_options[];

/* What a change with a source points into. */
struct source_draft {
    struct buffer where, what, key, refresh_token;
    char *key_file;
};

void source_draft_free(struct source_draft *draft);

/* Adds the options to `change`. `draft` is all zeroes. It asks nobody for anything. */
MUST_USE bool source_options_read(struct source_draft *draft, struct secret_change *change,
                                  bool for_sandbox, struct error *error);

/* Gets a local source's first value. Of any other it gets the login, and leaves `value` empty. */
MUST_USE bool source_draft_complete(struct source_draft *draft, struct invocation *invocation,
                                    struct secret_change *change, struct buffer *value);

/* Says how the instances fared with a source that has just been set. */
enum status source_report(const struct secret *secret, const json_t *replies);

/* Appends a command's words, with a NUL after each. Its program becomes an absolute path. */
MUST_USE bool source_read_command(const char *line, struct buffer *words, struct error *error);

/* Appends a URL that is safe to send a secret to. No error repeats it. */
MUST_USE bool source_read_url(const char *option, const char *text, struct buffer *out,
                              struct error *error);
