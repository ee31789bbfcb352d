/* Methods as a rule names them, for whatever writes a rule or compares rules. */
#pragma once

#include "common/buffer.h"

/* "*", "ANY" and "ALL", which people write for every method. No rule may name them. */
bool method_means_every(struct slice text);

/* Whether `methods` can hold this text, so that it stands for that method alone. */
bool method_can_be_named(struct slice text);

/* Appends it in upper case, since rules take a method in any. */
void method_add_upper(struct buffer *out, struct slice method);
