/* Decides what a command sees. docs/run.md gives the rules. */
#pragma once

#include "cell/view.h"
#include "proxy/keeper/keeper.h"

struct wishes {
    struct strings read, write, hide;
    const struct home *home;
    struct slice rules; /* the files that say what the proxy does, with a NUL after each */
    const char *audit;  /* or NULL */
};

/* `view` is all zeroes. The working directory is this process's. */
MUST_USE bool plan_view(struct view *view, const struct wishes *wishes, struct error *error);

/* `pattern` is for glob(3), and follows the directory's name. */
void plan_hide_matches(struct view *view, const char *directory, const char *pattern,
                       const char *why);

/* tools.c: shows the programs that are installed outside the system, without their credentials. */
void plan_tools(struct view *view);

/* survey.c: guards the .env files, sockets and repositories under a directory that is shown. */
void plan_survey(struct view *view, const char *directory);
