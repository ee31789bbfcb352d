/* Findings as SARIF 2.1.0, which code hosts show beside the lines of a change. */
#pragma once

#include "common/json.h"

/* `lint` is what `lint_policy` gave. A finding in a preset is put on the first line of `source`. */
json_t *sarif_of(const json_t *lint, const char *source);
