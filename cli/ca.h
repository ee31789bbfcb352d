/* What the files of `eclusa ca` share. */
#pragma once

#include "cli/command.h"

extern const struct command ca_rotate_command, ca_import_command, ca_status_command;
