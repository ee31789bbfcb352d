/* What the running instances of a home say of themselves. */
#pragma once

#include "cli/command.h"

/* An array of each one's status, with `error` for one that did not answer. NULL is failure. */
MUST_USE json_t *survey_instances(const struct home *home, struct error *error);

/* For a command that carries on without those that did not answer: removes each, and says so. */
void survey_leave_out_silent(json_t *instances);

/* Whether that status is of a run that did not answer, and so of which nothing can be assumed. */
bool survey_is_silent_run(const struct home *home, const json_t *instance);

/* Prints their replies to any request, as `status --json` and `reload --json` do. */
void survey_print_json(const struct home *home, json_t *replies);
