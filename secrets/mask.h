/*
 * Finds secrets in text and overwrites them: as they are, and in base64 of either alphabet at any
 * alignment, each with any of its signs escaped as in a URL or in JSON.
 *
 * Letters and digits are never escaped, so a run of them is each form's anchor. The text is only
 * sampled, at steps so short that every anchor would have a sample inside it.
 */
#pragma once

#include "common/buffer.h"

#define MASK_CHARACTER '*'
#define MASKED_LENGTH_MIN 6 /* a shorter secret would be found in everything */

struct mask;

/* `secrets` is a run of counted texts, as `wire_put` writes them. NULL if none is long enough. */
struct mask *mask_new(struct slice secrets);
void mask_free(struct mask *mask);

/* The last one made is kept for reuse. Call this when a secret goes, lest a copy outlive it. */
void mask_forget_latest(void);

/* Returns how many it found. */
unsigned mask_apply(const struct mask *mask, char *text, size_t length);

/*
 * How much of the end of a text could be the start of a secret. That depends only on where its
 * control characters are, and on the size of the longest secret to within a factor of two. If it
 * depended on more, a sandbox could test guesses by watching where writes end.
 */
size_t mask_open_tail(const struct mask *mask, struct slice text);
