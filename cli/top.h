/*
 * eclusa top. Its parts, each of which knows only those before it:
 *
 *     screen.h      the terminal            top_model.h   what is known of the home
 *     top_gather.h  keeping that current
 *     top_view.h    the panes and the cursor, and on them dialogs, deeds, keys and drawing
 */
#pragma once

#include "cli/command.h"

extern const struct command top_command;

/* Whether a bare `eclusa` means it: on a terminal, while a server runs. Either may be NULL. */
bool top_is_welcome(const char *home_directory, const char *master_key_file);
