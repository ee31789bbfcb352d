/* A policy as a git revision has it, includes and all. git is run, and never through a shell. */
#pragma once

#include "policy/policy.h"

/* Whether the word is REV:PATH. A file that has a colon in its name is written "./NAME". */
bool names_git_revision(const char *word);

MUST_USE struct policy *load_git_revision(const char *word, struct error *error);
