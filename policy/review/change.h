/* A difference between two policies, as the samples that show it are gathered. */
#pragma once

#include "common/json.h"
#include "policy/review/risk.h"
#include "policy/review/sweep.h"

/* From the broadest. */
enum dimension {
    DIMENSION_PROFILE,
    DIMENSION_TUNNEL,
    DIMENSION_HOST,
    DIMENSION_PORT,
    DIMENSION_ADDRESS,
    DIMENSION_COUNTRY,
    DIMENSION_ASN,
    DIMENSION_METHOD,
    DIMENSION_PATH,
    DIMENSION_SCHEME,
    DIMENSION_ASK,
    DIMENSION_SECRET,
    DIMENSION_MASK,
    DIMENSION_CREDENTIAL,
    DIMENSION_EXPIRY,
    DIMENSION_LIMIT,
    DIMENSION_PAUSE,
    DIMENSION_COUNT
};

/* What one sample shows: that `wide` lets through more than the other side does. */
struct gain {
    const struct sample *sample;
    enum side wide;
    enum dimension dimension;
    int64_t until;               /* or NEVER */
    bool reaches;                /* it gets further, and does not only carry more */
    struct grants secrets;       /* that it newly carries, or that now get further */
    const struct entry *opener;  /* on the wide side */
    const struct entry *barrier; /* the other side's deny or ask, or NULL */
    const struct entry *blamed;  /* what was added, changed or removed */
};

/* gain.c: false if there is none, or only the one that there was before the last expiry. */
bool gain_find(struct gain *gain, const struct sample *sample, enum side wide);

/* Whether `policy check` shows it. That stops at an ask, and is silent on a client's credential. */
bool gain_shows_unapproved(const struct gain *gain);

/* A set of RISK_BIT. `shown` is the entry whose host the change is described by. */
unsigned gain_risks(const struct gain *gain, const struct entry *shown);

struct change {
    json_t *object;
    bool widens;
    enum dimension dimension;
    unsigned risks;
    int64_t from, until; /* 0 for now, and NEVER */
    struct numbers profiles;
    bool tunnel;
    bool of_answers; /* a denied range has come or gone, over whatever is allowed by name */
    bool odd;        /* only paths whose readings differ show it */
    bool absorbed;   /* by a broader one that says the same */
    uint32_t family, next_in_family;
    size_t order;
};

/* change.c: a change's object, and its parts. */
struct change change_new(bool widens, enum dimension dimension, const struct pair *pair,
                         struct numbers profiles);
void change_set_place(struct change *change, const struct policy *policy, enum side side,
                      struct span file, uint32_t line);
void change_set_cause(struct change *change, const struct gain *gain);
void change_offer_example(struct change *change, const struct gain *gain);

/* Adds the risks and the summary. */
void change_finish(struct change *change);

/* summary.c: appends "GET to api.example on /v1/things, with the secret api". */
void change_summarise(const struct change *change, struct buffer *out);

/* diff_settings.c: appends the changes that no request shows: of profiles, limits and pauses. */
void diff_settings(const struct pair *pair, struct buffer *changes);
