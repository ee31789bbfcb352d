/*
 * The system calls of a confined process, as a seccomp allow-list. Any other fails with ENOSYS, so
 * that a library which tries a newer call falls back on an older one. Trying to run a program or to
 * trace a process is fatal, since no library does that by the way.
 */
#pragma once

#include "common/error.h"

MUST_USE bool system_calls_restrict(struct error *error);
