/*
 * What a shell offers for the word under the cursor, from the tables of commands and options. It
 * reads no file, so a key is never asked for. The scripts in packaging/ call it.
 */
#pragma once

#include "cli/command.h"

#define COMPLETE_COMMAND "internal-complete"

/*
 * `words` follow the program's name, and the last is the one to complete; in "--option=VALUE", only
 * the value is. It prints "WORD\tDESCRIPTION" for each that fits, and ":files", ":directories", or
 * ":command N" if the words from the Nth are another program's. Every command takes `shared`.
 */
enum status completion_print(const struct command *root, struct option *const *shared,
                             char *const *words);
