/* Reads git's configuration files, in the syntax that git-config(1) gives. */
#pragma once

#include "common/buffer.h"

/* Appends each path that the text includes, under any condition, with a NUL after it. */
void git_config_list_includes(struct slice text, struct buffer *paths);
