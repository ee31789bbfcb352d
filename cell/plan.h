/* Decides what a command sees. docs/run.md gives the rules. */
#pragma once

#include "cell/view.h"
#include "proxy/keeper/keeper.h"

struct wishes {
    struct strings read, write, hide;
    const struct home *home;
    struct slice rules;       /* the files that say what the proxy does, with a NUL after each */
    struct slice passphrases; /* likewise, those that may hold the master key's passphrase */
    const char *audit;        /* or NULL */
    const struct alert_settings *alerts;
};

/* `view` is all zeroes. The working directory is this process's. */
MUST_USE bool plan_view(struct view *view, const struct wishes *wishes, struct error *error);

/* `pattern` is for glob(3), and follows the directory's name. */
void plan_hide_matches(struct view *view, const char *directory, const char *pattern,
                       const char *why);

/* Whether showing it would show the host's processes or devices, or cover our own files. */
bool is_never_shown(const char *real);

/* own_files.c: comes after all that shows something, since no option lifts these guards. */
MUST_USE bool plan_own_files(struct view *view, const struct wishes *wishes, struct error *error);

/* tools.c: shows the programs that are installed outside the system, without their credentials. */
void plan_tools(struct view *view);

/* repository.c: guards what git on the host would run. Each takes a path that is shown. */
void plan_dot_git(struct view *view, const char *path);
void plan_if_repository(struct view *view, const char *directory);

/* The user's and the system's configuration may lie in a project, or include files from one. */
void plan_outer_git_config(struct view *view);

/* Whether git's index holds the file as it is, so that hiding it would keep nothing secret. */
bool is_in_git_index(const char *path);

typedef void visitor(struct view *view, const char *path, const char *name, unsigned type);

/* survey.c: visits all but the plain files whose names have no leading dot. */
void plan_visit(struct view *view, const char *directory, visitor *visit);

/* survey.c: guards the .env files, sockets and repositories under a directory that is shown. */
void plan_survey(struct view *view, const char *directory);
