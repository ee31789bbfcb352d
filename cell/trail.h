/* Where a path really leads, and every name that it passes on the way. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

struct step {
    char *path;   /* with no link before its last name */
    char *target; /* if it is a symbolic link */
};

struct trail {
    char *real;          /* as far as it got */
    char *missing;       /* the real path of the name that was not there, if it ended so */
    struct buffer steps; /* of struct step */
};

/* Fails, with errno set, if nothing is there. Free the trail in any case. */
MUST_USE bool trail_follow(struct trail *trail, const char *path, struct error *error);
void trail_free(struct trail *trail);

#define STEPS_FOREACH(each, trail) BUFFER_FOREACH(const struct step, each, &(trail)->steps)

/* Whether one real path is the other, or lies under it. */
bool path_is_within(const char *path, const char *directory);
bool path_is_directory(const char *path);
