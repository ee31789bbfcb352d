/* The policy file that a command edits: read under a lock, checked, saved and announced. */
#pragma once

#include "cli/policy.h"
#include "policy/edit.h"
#include "policy/revision.h"

#define FILE_OPTION POLICY_OPTION("the file to edit (ECLUSA_POLICY; else policy.yaml in the home)")

struct policy_file {
    const struct home *home;
    struct edit edit;
    struct revision revision;
    char *path;      /* as named, but absolute: includes are found beside this */
    char *real_path; /* with links followed: this is what is replaced */
    int lock, home_lock;
    bool existed;
    bool in_reach;                  /* a run that is under way may be able to see it */
    struct policy *policy, *former; /* once it is saved; the second is NULL if it did not load */
};

/* A file that does not exist yet starts as the built-in policy. Close it in any case. */
MUST_USE bool policy_file_open(struct policy_file *file, const struct home *home,
                               struct error *error);
void policy_file_close(struct policy_file *file);

/* Discards the text, for one that only includes the preset. */
void policy_file_start_over(struct policy_file *file, const char *preset);

/* Writes the text, if it is a valid policy. */
MUST_USE bool policy_file_save(struct policy_file *file, struct error *error);

/* Records the saved change as `action`, puts it in force where the file is read, and shows it. */
enum status policy_file_announce(struct policy_file *file, struct invocation *invocation,
                                 const char *action);
