/* A second opinion on what is safe to print, from the C library rather than from common/text.c. */
#pragma once

#include "common/slice.h"

/* Whether it is UTF-8 with no direction override, and no control character but line feeds. */
bool is_plain_text(struct slice text);
