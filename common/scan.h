/*
 * Finds classes of bytes, sixteen at a time. The compiler's vector types become the machine's
 * instructions where it has them, and plain loops where it does not.
 */
#pragma once

#include "common/slice.h"

/* Each gives the position of the first such byte, or the length. */
size_t scan_for_control(struct slice text);     /* below a space, or DEL */
size_t scan_for_json_escape(struct slice text); /* that, a quote, a backslash, or not ASCII */
