#include "common/guess.h"

#define GUESS_WORD_MAX 32
#define GUESS_DISTANCE_MAX 2

/* Levenshtein's distance, ignoring letter case. */
static size_t edit_distance(struct slice a, struct slice b)
{
    size_t row[GUESS_WORD_MAX + 1];
    for (size_t j = 0; j <= b.length; j++)
        row[j] = j;
    for (size_t i = 1; i <= a.length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b.length; j++) {
            size_t replace = diagonal + (ascii_lower(a.data[i - 1]) != ascii_lower(b.data[j - 1]));
            size_t add_or_drop = SMALLER(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = SMALLER(replace, add_or_drop);
        }
    }
    return row[b.length];
}

void guess_consider(struct guess *guess, const char *candidate)
{
    if (guess->word.length > GUESS_WORD_MAX)
        return;
    size_t distance = edit_distance(slice_of(candidate), guess->word);
    if (distance <= GUESS_DISTANCE_MAX && (!guess->best || distance < guess->distance)) {
        guess->best = candidate;
        guess->distance = distance;
    }
}
