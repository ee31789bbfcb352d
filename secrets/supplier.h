/*
 * A program that prints something secret: a master key's command, or a source's. No shell runs it.
 * "Words" are a command's, with a NUL after each.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Appends at least one word. Quotes and backslashes are a shell's, and nothing is expanded. */
MUST_USE bool supplier_split(struct slice line, struct buffer *words, struct error *error);

/* Its full path, so that no later PATH can put another in its place; or NULL. Free it. */
char *supplier_find(const char *name);

struct supplier {
    struct slice words; /* the first is a full path */
    const char *search; /* its PATH, or NULL for ours */
    int64_t timeout;
    size_t output_max;
    const int *input; /* a descriptor for its stdin, or NULL for none */
};

/* Runs it in "/", with no terminal or stderr, and appends what it prints. It blocks. */
MUST_USE bool supplier_run(const struct supplier *supplier, struct buffer *output,
                           struct error *error);
