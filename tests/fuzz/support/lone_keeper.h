/*
 * A run's keeper with a home in the scratch folder, and no listener or process: whoever uses it
 * plays the workers. Its policy pauses on `metadata_attempt` alone. Its loop never runs.
 */
#pragma once

#include "proxy/keeper/hearing.h"
#include "proxy/keeper/state.h"

#define LONE_SANDBOX "task"
#define LONE_TICKET 10 /* the last before any worker began */

/* Only the first call does anything. The result is what `keeper.settings` points to. */
struct serve_settings *lone_keeper_open(void);

struct puppet {
    struct hearing hearing;
    int fd; /* the worker's end */
};

void puppet_open(struct puppet *puppet);
void puppet_close(struct puppet *puppet);

/* Has the keeper hear one message, when two more tickets are out. Returns as `hearing_take`. */
const char *puppet_say(struct puppet *puppet, unsigned type, struct slice body);
