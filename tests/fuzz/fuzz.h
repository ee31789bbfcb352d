/*
 * What every fuzz target shares. A target is one file that defines LLVMFuzzerTestOneInput, and
 * states its properties with REQUIRE. scripts/fuzz reads two numbers from it, if it defines them:
 * FUZZ_RUNS, for a brief run of a few seconds, and FUZZ_LENGTH_MAX, for the longest input.
 */
#pragma once

#include "common/buffer.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(int *argc, char ***argv); /* optional */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

static inline _Noreturn void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

static inline struct slice fuzz_slice(const uint8_t *data, size_t size)
{
    return (struct slice){(const char *)data, size};
}

/* Takes a byte off the front, or gives 0 if there is none. */
static inline uint8_t fuzz_take_byte(struct slice *input)
{
    uint8_t byte = input->length ? (uint8_t)input->data[0] : 0;
    *input = slice_after(*input, 1);
    return byte;
}

/* Takes off what precedes `separator`, and the separator. Without one, it takes everything. */
static inline struct slice fuzz_take_until(struct slice *input, struct slice separator)
{
    struct slice taken = slice_first(*input, slice_search(*input, separator));
    *input = slice_after(*input, taken.length + separator.length);
    return taken;
}

/* A copy, for `string_free`, of just that size: ASan then sees a read past its end. */
static inline char *fuzz_copy(struct slice bytes)
{
    // NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): ASan's gives a pointer even for 0
    char *copy = allocated(malloc(bytes.length));
    return bytes.length ? memcpy(copy, bytes.data, bytes.length) : copy;
}

/* Choices that follow from the input alone, so that a file repeats a run and stays plain text. */
struct dice {
    uint64_t state;
};

static inline struct dice dice_of(struct slice input)
{
    struct dice dice = {input.length};
    for (size_t i = 0; i < input.length; i++)
        dice.state = dice.state * 31 + (uint8_t)input.data[i];
    return dice;
}

/* A number below `sides`. */
static inline size_t dice_roll(struct dice *dice, size_t sides)
{
    dice->state = dice->state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(dice->state >> 33) % sides;
}

/* Takes the next piece of a split: as often a few bytes as any part of what is left. */
static inline struct slice fuzz_take_piece(struct slice *input, struct dice *dice)
{
    size_t most = dice_roll(dice, 2) ? 4 : input->length + 1;
    struct slice piece = slice_first(*input, 1 + dice_roll(dice, most));
    *input = slice_after(*input, piece.length);
    return piece;
}
