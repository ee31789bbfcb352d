/* The man pages, which say what --help says. The build makes them. */
#pragma once

#include "cli/command.h"

#define MANUAL_COMMAND "internal-manual"

/* Writes eclusa.1, eclusa-secret.1, eclusa-secret-set.1 and so on. Every command takes `shared`. */
enum status manual_write(const struct command *root, struct option *const *shared,
                         const char *directory);
