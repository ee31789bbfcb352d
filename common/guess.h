/* Finds what a misspelt word was meant to be: offer it each candidate, then read `best`. */
#pragma once

#include "common/slice.h"

struct guess {
    struct slice word;
    const char *best; /* NULL if none is close */
    size_t distance;
};

void guess_consider(struct guess *guess, const char *candidate);
