/* What `serve` and `run` share: both start a proxy. */
#pragma once

#include "cli/command.h"

extern struct serve_settings proxy_settings;

/* Those that fill in the settings, other than what to listen on. */
extern struct option proxy_options[];
