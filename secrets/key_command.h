/* The command that prints a master key: a program, as one line of the key's file. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Appends the words, with a NUL after each. There is at least one. */
MUST_USE bool key_command_split(struct slice line, struct buffer *words, struct error *error);

/* Appends the line with its program's full path, so that no later PATH can choose another. */
MUST_USE bool key_command_pin(struct slice line, struct buffer *pinned, struct error *error);

/* Runs it in "/", with no terminal, stdin or stderr, and appends what it prints. */
MUST_USE bool key_command_run(struct slice line, int64_t timeout, struct buffer *output,
                              struct error *error);
