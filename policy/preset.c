#include "policy/preset.h"

#include "common/buffer.h"
#include "common/guess.h"

static void add_versioned(struct buffer *out, struct slice name)
{
    buffer_printf(out, "%.*s%s", SLICE_ARGS(name), slice_has(name, '@') ? "" : "@1");
}

const struct preset *preset_find(struct slice name)
{
    SCOPED_BUFFER(wanted);
    add_versioned(&wanted, name);
    for (size_t i = 0; i < preset_count; i++)
        if (slice_is(buffer_slice(&wanted), presets[i].name))
            return &presets[i];
    return NULL;
}

const struct preset *preset_newest(struct slice name)
{
    const struct preset *newest = preset_find(name);
    for (unsigned version = 2; newest && !slice_has(name, '@'); version++) {
        CLEANUP(string_free) char *versioned = string_format("%.*s@%u", SLICE_ARGS(name), version);
        const struct preset *next = preset_find(slice_of(versioned));
        if (!next)
            break;
        newest = next;
    }
    return newest;
}

void preset_explain_unknown(struct slice name, struct error *error)
{
    SCOPED_BUFFER(wanted);
    SCOPED_BUFFER(names);
    add_versioned(&wanted, name);
    struct guess guess = {.word = buffer_slice(&wanted)};
    for (size_t i = 0; i < preset_count; i++) {
        guess_consider(&guess, presets[i].name);
        buffer_printf(&names, "%s%s", i ? ", " : "", presets[i].name);
    }
    name = slice_first(name, 80);
    if (guess.best)
        error_set(error, "there is no preset \"%.*s\"; did you mean \"%s\"?", SLICE_ARGS(name),
                  guess.best);
    else
        error_set(error, "there is no preset \"%.*s\"; write \"./%.*s\" for a file, or one of %s",
                  SLICE_ARGS(name), SLICE_ARGS(name), buffer_string(&names));
}
