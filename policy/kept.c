#include "policy/kept.h"

#include "common/text.h"

#include <stdlib.h>

#define TITLE "%ECLUSA policy "
#define LINK "=== link "
#define TEXT "=== text "

struct part {
    bool is_link;
    char *name;
    struct slice value; /* a text, or a path that is still encoded */
};

static void add_name(struct buffer *out, const char *name)
{
    for (struct slice rest = slice_of(name); rest.length; rest = slice_after(rest, 1)) {
        if (rest.data[0] == '/' || rest.data[0] == '@')
            buffer_add_char(out, rest.data[0]);
        else
            text_encode_percent(out, slice_first(rest, 1));
    }
}

void kept_add_link(struct buffer *parts, const char *name, const char *real_path)
{
    buffer_add_string(parts, LINK);
    add_name(parts, name);
    buffer_add_char(parts, ' ');
    add_name(parts, real_path);
    buffer_add_char(parts, '\n');
}

void kept_add_text(struct buffer *parts, const char *name, struct slice text)
{
    buffer_add_string(parts, TEXT);
    add_name(parts, name);
    buffer_printf(parts, " %zu\n", text.length);
    buffer_add(parts, text);
    buffer_add_char(parts, '\n');
}

void kept_format(struct buffer *out, struct digest digest, struct slice parts)
{
    buffer_printf(out, "%s%s\n", TITLE, digest.text);
    buffer_add(out, parts);
}

bool kept_is(struct slice text)
{
    return slice_starts_with(text, SLICE(TITLE));
}

struct slice kept_digest(struct slice text)
{
    return slice_skip(&text, SLICE(TITLE)) ? slice_first(text, slice_find(text, '\n')) : SLICE("");
}

static char *decode_name(struct slice text)
{
    SCOPED_BUFFER(name);
    text_decode_percent(&name, text);
    return slice_to_string(buffer_slice(&name));
}

static const struct part *find(const struct file_source *source, bool is_link, const char *name)
{
    const struct kept *kept = CONTAINER_OF(source, struct kept, source);
    BUFFER_FOREACH(const struct part, part, &kept->parts)
        if (part->is_link == is_link && strcmp(part->name, name) == 0)
            return part;
    return NULL;
}

static char *identify(const struct file_source *source, const char *path)
{
    const struct part *link = find(source, true, path);
    return link ? decode_name(link->value) : slice_to_string(slice_of(path));
}

static bool read_text(const struct file_source *source, const char *path, struct buffer *out,
                      struct error *error)
{
    const struct part *text = find(source, false, path);
    if (text)
        buffer_add(out, text->value);
    return text || fail(error, "%s was not kept", path);
}

static bool take_part(struct slice *text, struct part *part)
{
    struct slice line, name;
    uint64_t length;
    if (!slice_cut(*text, '\n', &line, text))
        return false;
    part->is_link = slice_skip(&line, SLICE(LINK));
    if (!(part->is_link || slice_skip(&line, SLICE(TEXT))) ||
        !slice_cut(line, ' ', &name, &part->value))
        return false;
    if (!part->is_link) {
        if (!slice_to_number(part->value, text->length, &length))
            return false;
        part->value = slice_first(*text, length);
        *text = slice_after(*text, length + 1);
    }
    part->name = decode_name(name);
    return true;
}

bool kept_open(struct kept *kept, struct slice text)
{
    *kept = (struct kept){.source = {identify, read_text}};
    for (text = slice_after(text, slice_find(text, '\n') + 1); text.length;) {
        struct part part;
        if (!take_part(&text, &part))
            return false;
        BUFFER_PUSH(&kept->parts, part);
        if (!part.is_link && !kept->root)
            kept->root = part.name;
        else if (!part.is_link && strcmp(part.name, SUPPLEMENT_NAME) == 0)
            BUFFER_PUSH(&kept->supplements, part.value);
    }
    return kept->root;
}

void kept_close(struct kept *kept)
{
    BUFFER_FOREACH(struct part, part, &kept->parts)
        free(part->name);
    buffer_free(&kept->parts);
    buffer_free(&kept->supplements);
}
