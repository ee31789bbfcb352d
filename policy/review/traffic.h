/*
 * The requests of an audit log, as questions that a policy can be asked again. It streams.
 *
 * A record holds no header, so it cannot tell everything that its request counted as:
 *  - A WebSocket shows by its status, 101, and a GET's body by the bytes that went up. One that was
 *    refused or declined looks like a plain GET.
 *  - A method override never shows.
 *  - A request that was refused before its name was looked up has no address, and a proxy without a
 *    geo database records no country or network.
 */
#pragma once

#include "policy/decide.h"

struct traffic_logs {
    const char *const *paths; /* oldest first, as `log_reader_open` takes them */
    size_t count;
    const struct geo_dbs *dbs; /* for what a record lacks; may be NULL */
    fact_set facts;            /* that they hold */
};

/* How much of a request its record shows. */
enum sight {
    SIGHT_REQUEST,
    SIGHT_METHOD,     /* the log omits paths, so the question has "/" for one */
    SIGHT_CONNECTION, /* a CONNECT that ended before any request: it may have been for anything */
    SIGHT_TUNNEL,
};

/* All of it is valid only during the visit. */
struct recorded {
    struct question question;      /* with no profile or time set */
    const struct address *address; /* NULL if none was recorded */
    fact_set unknown;              /* of a public address */
    struct slice profile;

    enum sight sight;
    uint64_t count; /* of the requests that it stands for */

    /* What became of it then. The texts are whatever the log holds, and may be empty. */
    enum reason reason;
    struct slice rule, secrets, policy;
};

/* What could not be made a question. */
struct traffic_gaps {
    uint64_t unreadable; /* lines */
    uint64_t unjudged;   /* requests that no policy saw: malformed, unidentified or only counted */
};

typedef void traffic_visitor(const struct recorded *recorded, void *context);

/*
 * Lines that cannot be read are counted. A file that has lines and no record is an error. Each
 * request is visited once, though not in the order of time.
 */
MUST_USE bool traffic_read(const struct traffic_logs *logs, traffic_visitor *visit, void *context,
                           struct traffic_gaps *gaps, struct error *error);

/* Whether the decision turns on where the address is, which neither record nor database says. */
static inline bool traffic_is_unplaced(const struct recorded *recorded,
                                       const struct decision *decision)
{
    return decision_facts(decision) & recorded->unknown;
}

/*
 * What a policy says of it. `question` is the recorded one with a profile and a time. A connection
 * is allowed if it is let in, be that to be inspected. False if the answer turns on an unknown
 * path.
 */
MUST_USE bool traffic_decide(const struct policy *policy, const struct recorded *recorded,
                             const struct question *question, struct decision *decision);

/* Appends its URL, which is printable ASCII and perhaps cut short. */
void traffic_add_url(const struct recorded *recorded, struct buffer *out);
