#include "secrets/mask.h"

#include "common/text.h"
#include "common/wire.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#define SAMPLE_SIZE_MAX sizeof(uint64_t)
#define ANCHOR_MAX 40
#define FILTER_BITS 15
#define SAMPLES_AT_ONCE 8
#define ESCAPE_LENGTH_MAX (sizeof "\\u0000" - 1)

/* A token's start is often common knowledge, and a sample that hits takes longer than one that does
 * not. */
#define GUESSABLE_START 16

/* Offsets in the mask's texts. */
struct spelling {
    size_t start, anchor, anchor_end, end;
    bool base64;
};

struct mask {
    unsigned users;
    struct buffer secrets, texts, spellings;
    size_t sample_size, step, reach;
    uint64_t sample_bits;
    uint64_t filter[(1 << FILTER_BITS) / 64]; /* of the samples that lie in an anchor */
};

/* A request mostly carries the same secrets as the one before. This counts as one of its users. */
static struct mask *latest;

static void find_anchor(const char *texts, struct spelling *spelling)
{
    size_t length = spelling->end - spelling->start;
    size_t skipped =
        SMALLER(spelling->base64 ? GUESSABLE_START * 4 / 3 : GUESSABLE_START, length / 2);
    spelling->anchor = spelling->anchor_end = spelling->end;
    for (size_t at = spelling->start + skipped, run = 0; at < spelling->end; at++) {
        run = ascii_is_alnum(texts[at]) ? SMALLER(run + 1, ANCHOR_MAX) : 0;
        if (run && run >= spelling->anchor_end - spelling->anchor) {
            spelling->anchor = at + 1 - run;
            spelling->anchor_end = at + 1;
        }
    }
}

static void add_spelling(struct mask *mask, size_t start, size_t end, bool base64)
{
    struct spelling spelling = {.start = start, .end = end, .base64 = base64};
    find_anchor(mask->texts.data, &spelling);
    BUFFER_PUSH(&mask->spellings, spelling);
}

static void add_secret(struct mask *mask, struct slice secret)
{
    size_t start = buffer_length(&mask->texts);
    buffer_add(&mask->texts, secret);
    add_spelling(mask, start, start + secret.length, false);

    /* The characters at either end that also depend on the secret's neighbours are left out. */
    SECRET_BUFFER(shifted);
    buffer_add(&shifted, SLICE("\0\0"));
    buffer_add(&shifted, secret);
    for (size_t before = 0; before < 3; before++) {
        start = buffer_length(&mask->texts);
        text_add_base64(&mask->texts, slice_after(buffer_slice(&shifted), 2 - before));
        add_spelling(mask, start + (before * 8 + 5) / 6, start + (before + secret.length) * 8 / 6,
                     true);
    }
    while (mask->reach < secret.length * ESCAPE_LENGTH_MAX)
        mask->reach *= 2;
}

/* `available` is at least the size of a sample. */
static inline uint64_t sample_at(const struct mask *mask, const char *at, size_t available)
{
    uint64_t sample = 0;
    if (available >= sizeof sample)
        memcpy(&sample, at, sizeof sample);
    else
        memcpy(&sample, at, available);
    return sample & mask->sample_bits;
}

static inline size_t filter_index(uint64_t sample)
{
    return (size_t)(sample * 0x9e3779b97f4a7c15 >> (64 - FILTER_BITS));
}

static void fill_filter(struct mask *mask)
{
    size_t shortest = ANCHOR_MAX;
    BUFFER_FOREACH(const struct spelling, spelling, &mask->spellings)
        shortest = SMALLER(shortest, spelling->anchor_end - spelling->anchor);
    mask->sample_size = SMALLER(shortest, SAMPLE_SIZE_MAX);
    mask->step = shortest - mask->sample_size + 1;
    memset(&mask->sample_bits, 0xff, mask->sample_size);

    BUFFER_FOREACH(const struct spelling, spelling, &mask->spellings) {
        for (size_t at = spelling->anchor; at < spelling->anchor + mask->step; at++) {
            size_t index = filter_index(
                sample_at(mask, mask->texts.data + at, buffer_length(&mask->texts) - at));
            mask->filter[index / 64] |= (uint64_t)1 << index % 64;
        }
    }
}

struct mask *mask_new(struct slice secrets)
{
    struct mask *mask = NULL;
    if (latest && buffer_length(&latest->secrets) == secrets.length &&
        CRYPTO_memcmp(latest->secrets.data, secrets.data, secrets.length) == 0) {
        latest->users++;
        return latest;
    }
    for (struct cursor cursor = {secrets, false}; cursor.rest.length && !cursor.broken;) {
        struct slice secret = cursor_take(&cursor);
        if (secret.length < MASKED_LENGTH_MIN)
            continue;
        if (!mask) {
            mask = allocate(sizeof *mask);
            mask->users = 1;
            mask->secrets.secret = mask->texts.secret = true;
            buffer_add(&mask->secrets, secrets);
            mask->reach = 256;
        }
        add_secret(mask, secret);
    }
    if (mask) {
        fill_filter(mask);
        mask_forget_latest();
        latest = mask;
        mask->users++;
    }
    return mask;
}

void mask_forget_latest(void)
{
    mask_free(TAKE(latest));
}

void mask_free(struct mask *mask)
{
    if (!mask || --mask->users)
        return;
    buffer_free(&mask->secrets);
    buffer_free(&mask->texts);
    buffer_free(&mask->spellings);
    explicit_bzero(mask->filter, sizeof mask->filter);
    free(mask);
}

static bool is_hex_of(const char *digits, char c)
{
    return ascii_hex_value(digits[0]) == (uint8_t)c >> 4 && ascii_hex_value(digits[1]) == (c & 15);
}

/* Whether these bytes, all of them, are one way to write the character. */
static bool stands_for(struct slice bytes, char c, bool base64)
{
    char other = (char)(c == ' ' ? '+' : !base64 ? c : c == '+' ? '-' : c == '/' ? '_' : c);
    switch (bytes.length) {
    case 1:
        return bytes.data[0] == c || bytes.data[0] == other;
    case 2:
        return bytes.data[0] == '\\' &&
               (c == '\t' ? bytes.data[1] == 't' : bytes.data[1] == c && strchr("\"\\/", c));
    case 3:
        return bytes.data[0] == '%' && is_hex_of(bytes.data + 1, c);
    case 5: /* a URL inside a URL, or in gRPC's status message */
        return slice_starts_with(bytes, SLICE("%25")) && is_hex_of(bytes.data + 3, c);
    default:
        return slice_starts_with(bytes, SLICE("\\u00")) && is_hex_of(bytes.data + 4, c);
    }
}

/*
 * Takes `wanted` off the front of `text`, or off its back. "%" and "\" may stand for themselves or
 * start an escape, so all the readings are followed at once: bit N of `ends` is for one that has
 * taken N bytes more than the shortest.
 */
static bool take(struct slice *text, struct slice wanted, bool base64, bool from_back)
{
    static const unsigned lengths[] = {1, 2, 3, 5, ESCAPE_LENGTH_MAX};
    size_t shortest = 0;
    uint64_t ends = 1;
    for (size_t i = 0; i < wanted.length; i++) {
        char c = wanted.data[from_back ? wanted.length - 1 - i : i];
        uint64_t next = 0;
        for (; ends; ends &= ends - 1) {
            size_t taken = shortest + (size_t)__builtin_ctzll(ends);
            for (size_t way = 0; way < (ascii_is_alnum(c) ? 1 : COUNT_OF(lengths)) &&
                                 taken + lengths[way] <= text->length;
                 way++) {
                size_t at = from_back ? text->length - taken - lengths[way] : taken;
                if (stands_for((struct slice){text->data + at, lengths[way]}, c, base64))
                    next |= (ends & -ends) << lengths[way];
            }
        }
        if (!next)
            return false;
        shortest += (size_t)__builtin_ctzll(next);
        ends = next >> __builtin_ctzll(next);
    }
    size_t longest = shortest + 63 - (size_t)__builtin_clzll(ends);
    *text = from_back ? slice_first(*text, text->length - longest) : slice_after(*text, longest);
    return true;
}

/* Overwrites the spelling if its anchor starts at `at`. */
static bool overwrite(const struct mask *mask, const struct spelling *spelling, char *text,
                      size_t length, size_t at)
{
    const char *texts = mask->texts.data;
    struct slice before = {text, at}, after = {text + at, length - at};
    if (!slice_skip(&after, (struct slice){texts + spelling->anchor,
                                           spelling->anchor_end - spelling->anchor}) ||
        !take(&after,
              (struct slice){texts + spelling->anchor_end, spelling->end - spelling->anchor_end},
              spelling->base64, false) ||
        !take(&before, (struct slice){texts + spelling->start, spelling->anchor - spelling->start},
              spelling->base64, true))
        return false;
    memset(text + before.length, MASK_CHARACTER, length - after.length - before.length);
    return true;
}

static unsigned look_around(const struct mask *mask, char *text, size_t length, size_t at)
{
    unsigned found = 0;
    BUFFER_FOREACH(const struct spelling, spelling, &mask->spellings)
        for (size_t back = SMALLER(mask->step - 1, at) + 1; back-- > 0;)
            if (!mask->sample_size || text[at - back] == mask->texts.data[spelling->anchor])
                found += overwrite(mask, spelling, text, length, at - back);
    return found;
}

static inline bool is_suspect(const struct mask *mask, uint64_t sample)
{
    size_t index = filter_index(sample);
    return mask->filter[index / 64] >> index % 64 & 1;
}

/* Steps over all samples that are plainly innocent, as long as whole words can be read. */
static size_t skip_innocent(const struct mask *mask, const char *text, size_t length, size_t at)
{
    const size_t step = mask->step, span = (SAMPLES_AT_ONCE - 1) * step + SAMPLE_SIZE_MAX;
    for (; at + span <= length; at += SAMPLES_AT_ONCE * step)
#pragma GCC unroll 8
        for (size_t i = 0; i < SAMPLES_AT_ONCE; i++)
            if (is_suspect(mask, sample_at(mask, text + at + i * step, SAMPLE_SIZE_MAX)))
                return at + i * step;
    return at;
}

unsigned mask_apply(const struct mask *mask, char *text, size_t length)
{
    unsigned found = 0;
    for (size_t at = 0; (at = skip_innocent(mask, text, length, at)) + mask->sample_size <= length;
         at += mask->step)
        if (is_suspect(mask, sample_at(mask, text + at, length - at)))
            found += look_around(mask, text, length, at);
    return found;
}

size_t mask_open_tail(const struct mask *mask, struct slice text)
{
    size_t tail = 0, most = SMALLER(text.length, mask->reach);
    for (; tail < most; tail++) {
        uint8_t c = (uint8_t)text.data[text.length - 1 - tail];
        if (c < ' ' && c != '\t')
            break;
    }
    return tail;
}
