/* What `learn` gathers from a log, for the files that make it up. */
#pragma once

#include "policy/review/learn.h"
#include "policy/review/learn_paths.h"
#include "policy/review/traffic.h"

/* What stands between a request and a rule for it. */
enum obstacle {
    OBSTACLE_NONE,

    /* The rule is written, but commented out. */
    OBSTACLE_PRIVATE,
    OBSTACLE_SECRET,
    OBSTACLE_ADDRESSES,
    OBSTACLE_EXPIRY,
    OBSTACLE_UNKNOWN_PATHS,
    OBSTACLE_INSPECTED,
    OBSTACLE_UNTRIED_TUNNEL,
    OBSTACLE_MIXED_SECRETS,
    OBSTACLE_HELD_BACK,

    /* The request is left out. */
    OBSTACLE_DENIED,
    OBSTACLE_ASKED,
    OBSTACLE_METADATA,
    OBSTACLE_FORBIDDEN,
    OBSTACLE_UNSPEAKABLE,
    OBSTACLE_DISGUISED,
    OBSTACLE_TOO_MANY,

    OBSTACLE_COUNT
};

static inline bool obstacle_leaves_out(enum obstacle obstacle)
{
    return obstacle >= OBSTACLE_DENIED;
}

/* What the requests of a lesson have in common, in the order that sorts lessons. */
enum trait {
    TRAIT_PROFILE,
    TRAIT_HOST, /* with its port */
    TRAIT_SCHEME,
    TRAIT_SECRETS,
    TRAIT_ADDRESS, /* if it is private */
    TRAIT_RULE,    /* that is the obstacle */
    TRAIT_METHOD,
    TRAIT_COUNT
};

struct lesson {
    struct table_entry entry;
    char *key;
    const char *traits[TRAIT_COUNT]; /* printable, perhaps empty; they point into a key */
    enum sight sight;
    enum obstacle obstacle;

    uint64_t count, refused;
    const char *preset; /* that would allow them all */
    char *example;
    struct path_tree paths;

    /* What only the policy of the time denied or asked about: the folded path by "METHOD PATH". */
    json_t *held; /* may be NULL; an unknown method is empty, and an unknown path is every one */
};

/* Adds "rules", "suggestions" and "left_out" to the proposal, and counts the requests of each. */
void lessons_describe(const struct table *lessons, json_t *proposal);
