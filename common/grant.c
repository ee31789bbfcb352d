#include "common/grant.h"

bool identifier_check(struct slice name, const char *what, struct error *error)
{
    /* The name is not quoted: what stands here by mistake is often the key itself. */
    if (!name.length || name.length > IDENTIFIER_MAX || !ascii_is_alnum(name.data[0]) ||
        !slice_is_made_of(name, "-_."))
        return fail(error,
                    "a %s's name is 1 to %d letters, digits, \"-\", \"_\" and \".\", and starts "
                    "with a letter or a digit",
                    what, IDENTIFIER_MAX);
    return true;
}

bool grants_have(const struct grants *grants, struct slice secret)
{
    for (size_t i = 0; i < grants->count; i++)
        if (slice_equal(grants->items[i].secret, secret))
            return true;
    return false;
}

void grants_format(struct buffer *out, const struct grants *grants)
{
    for (size_t i = 0; i < grants->count; i++)
        buffer_printf(out, "%s%.*s", i ? "," : "", SLICE_ARGS(grants->items[i].secret));
}
