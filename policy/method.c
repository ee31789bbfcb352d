#include "policy/method.h"

bool method_means_every(struct slice text)
{
    return slice_is(text, "*") || slice_is_nocase(text, "ANY") || slice_is_nocase(text, "ALL");
}

bool method_can_be_named(struct slice text)
{
    return text.length && slice_is_made_of(text, "-_") && !method_means_every(text);
}

void method_add_upper(struct buffer *out, struct slice method)
{
    for (size_t i = 0; i < method.length; i++)
        buffer_add_char(out, ascii_upper(method.data[i]));
}
