/* Where the passphrase of a master key comes from: a file, a descriptor, or else the terminal. */
#pragma once

#include "cli/command.h"

#define PASSPHRASE_VARIABLE "ECLUSA_PASSPHRASE_FILE"

struct passphrase_choice {
    const char *file;
    const char *descriptor; /* its number */
    bool is_new;            /* so it is typed twice */
    const char *key_file;   /* for the prompt */
    const struct home *home;
};

/* What the options that every command takes have chosen. */
extern struct passphrase_choice usual_passphrase;

/* For an option: the number of an open descriptor, which no other program then inherits. */
bool take_descriptor(const char *value, void *target, struct error *error); /* const char * */

/* The choice must outlive the source. */
struct passphrase_source passphrase_source_of(struct passphrase_choice *choice,
                                              const struct home *home, const char *key_file);

/* Appends a path to each file that may hold the usual passphrase, with a NUL after each. */
void passphrase_list_files(struct buffer *paths);
