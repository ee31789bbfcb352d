/*
 * The `sandboxes` of a configuration file. As `serve` starts, it makes the registry agree with
 * them, and from then on they are sandboxes like any other, but for three things: they may have
 * limits of their own, they are given no password, and a running server's cannot be removed.
 */
#pragma once

#include "cli/command.h"

#define DECLARED_MAX 1000

/* Checks the key's value, and keeps it for `declared_enter`. */
MUST_USE bool declared_read(const struct node *list, struct error *error);
void declared_forget(void);

/*
 * Adds, changes and removes the sandboxes of the file that `settings` names. One that stays keeps
 * its pause, its use and its own secrets. A clash is found before anything is written.
 */
MUST_USE bool declared_enter(struct invocation *invocation, const struct serve_settings *settings);

/* What a file is known by: the same from any directory, and after a link to it moves. */
char *declared_file_name(const char *path);
