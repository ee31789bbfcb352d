/*
 * What a process that reads a sandbox's bytes gives up, for good: its capabilities, every file, and
 * all system calls but those of system_calls.h. docs/confinement.md says what that leaves.
 */
#pragma once

#include "common/error.h"

/* Whether this process, and so any that it starts, can have each. A container may withhold one. */
bool confine_has_seccomp(void);
bool confine_has_landlock(void);

/* Gives up every capability, and all ways to gain a privilege. */
MUST_USE bool confine_privileges(struct error *error);

/*
 * That and all the rest. It does without a mechanism that is absent, and fails if one that is
 * present does. Whatever a library reads from a file, it must have read before.
 */
MUST_USE bool confine(struct error *error);
