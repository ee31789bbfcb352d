/* The parts of `eclusa run`. */
#pragma once

#include "cell/network.h"
#include "cell/view.h"
#include "cli/environment.h"
#include "policy/policy.h"

/* run_environment.c */

struct inheritance {
    json_t *variables; /* that the command gets */
    json_t *withheld;  /* the names of the others, each with the reason */
};

/* `chosen` are the values of --env. The inheritance is set in any case. */
MUST_USE bool run_inherit(struct inheritance *inheritance, const struct view *view,
                          const struct secrets *secrets, struct strings chosen,
                          struct error *error);
void inheritance_free(struct inheritance *inheritance);

/* run_git.c */

void run_add_git_config(struct view *view);

/* run_explain.c */

void run_explain(const struct view *view, const struct inheritance *inheritance,
                 const struct policy *policy, uint32_t profile, const struct secrets *secrets,
                 bool as_json);
