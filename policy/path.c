#include "policy/path.h"

#include "common/text.h"

static bool is_unreserved(char c)
{
    return ascii_is_alnum(c) || c == '-' || c == '.' || c == '_' || c == '~';
}

static void read_as_sent(struct buffer *out, struct slice text)
{
    while (text.length) {
        int escaped = text_percent_escape(text);
        uint8_t byte = (uint8_t)(escaped < 0 ? text.data[0] : escaped);
        /* A person may type a space or an accent in a pattern, where a client sends an escape. */
        if (escaped < 0 ? byte > ' ' && byte < 0x7f : is_unreserved((char)byte))
            buffer_add_char(out, (char)byte);
        else
            buffer_printf(out, "%%%02X", byte);
        text = slice_after(text, escaped < 0 ? 1 : 3);
    }
}

/* Returns whether the result has a ".." segment. */
static bool fold(struct buffer *out, struct slice text)
{
    SCOPED_BUFFER(once);
    SCOPED_BUFFER(twice);
    if (slice_has(text, '%')) {
        text_decode_percent(&once, text);
        text = buffer_slice(&once);
    }
    text_decode_percent(&twice, text);
    for (size_t i = 0; i < buffer_length(&twice); i++)
        twice.data[i] = (char)(twice.data[i] == '\\' ? '/' : ascii_lower(twice.data[i]));

    bool climbs = false;
    struct slice rest = buffer_slice(&twice), segment;
    while (slice_next(&rest, '/', &segment)) {
        segment.length = slice_find(segment, ';');
        if (!segment.length || slice_is(segment, "."))
            continue;
        climbs |= slice_is(segment, "..");
        buffer_add_char(out, '/');
        buffer_add(out, segment);
    }
    return climbs;
}

void path_read(struct path *path, struct slice text)
{
    *path = (struct path){0};
    read_as_sent(&path->as_sent, text);
    path->climbs = fold(&path->folded, text);
    path->has_parameters = slice_has(text, ';');
    if (!path->has_parameters)
        return;

    SCOPED_BUFFER(bare);
    for (struct slice segment; slice_next(&text, '/', &segment); buffer_add_char(&bare, '/'))
        buffer_add(&bare, slice_first(segment, slice_find(segment, ';')));
    path->climbs |= fold(&path->refolded, buffer_slice(&bare));
}

void path_free(struct path *path)
{
    buffer_free(&path->as_sent);
    buffer_free(&path->folded);
    buffer_free(&path->refolded);
}

bool path_is_its_own_pattern(const struct path *path)
{
    struct slice text = buffer_slice(&path->as_sent), folded = buffer_slice(&path->folded);
    if (!slice_starts_with(text, SLICE("/")) || slice_has(text, '*') || slice_has(folded, '*') ||
        slice_has(text, '#'))
        return false;
    if (!slice_has(text, '%'))
        return true;

    /* "%4%31" reads as "%41", which as a pattern would read as "A". */
    CLEANUP(path_free) struct path pattern;
    path_read(&pattern, text);
    return slice_equal(buffer_slice(&pattern.as_sent), text) &&
           slice_equal(buffer_slice(&pattern.folded), folded) && !pattern.climbs;
}
