/* eclusa secret ls */
#pragma once

#include "cli/command.h"

extern const struct command secret_ls_command;
