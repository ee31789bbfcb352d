/* The master key's file: a few lines that say how the key is kept. docs/keys.md gives them. */
#pragma once

#include "common/clock.h"

#define KEY_FILE_MAX (64 * KIB)
#define KEY_COMMAND_TIMEOUT (30 * SECOND)

enum key_way {
    KEY_PLAIN,      /* the detail is the key, in hexadecimal */
    KEY_PASSPHRASE, /* scrypt's cost and salt */
    KEY_COMMAND,    /* the command's line */
    KEY_CREDENTIAL, /* the name of a systemd credential */
};

struct key_file {
    enum key_way way;
    struct slice detail;
    int64_t timeout;   /* a command's */
    struct slice keys; /* sealed under the key that the way gives, in base64; may be empty */
};

/* The slices point into `text`. */
MUST_USE bool key_file_parse(struct slice text, struct key_file *file);
void key_file_format(const struct key_file *file, struct buffer *text);

/* Appends the words of the command that the file at `path` names, if any, each with a NUL. */
void key_file_list_command(const char *path, struct buffer *words);
