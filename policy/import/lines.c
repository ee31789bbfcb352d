/* Lines and words, for the formats that are not YAML. */
#include "policy/import/importer.h"

bool speaks_of_denying(struct slice text)
{
    static const char *const signs[] = {
        "deny",     "denied", "block",    "black",  "except", "exclude", "disallow", "forbid",
        "prohibit", "reject", "restrict", "banned", "ban_",   "bad",     "no_",      "not_"};
    for (; text.length; text = slice_after(text, 1))
        for (size_t i = 0; i < COUNT_OF(signs); i++)
            if (slice_is_nocase(slice_first(text, strlen(signs[i])), signs[i]))
                return true;
    return false;
}

bool next_line(struct line *line)
{
    line->doubted = false;
    while (line->rest.length) {
        size_t end = 0;
        while (end < line->rest.length && line->rest.data[end] != '\n' &&
               line->rest.data[end] != '\r')
            end++;
        struct slice text = slice_first(line->rest, end);
        line->rest = slice_after(line->rest, end);
        if (!slice_skip(&line->rest, SLICE("\r\n")))
            line->rest = slice_after(line->rest, 1);
        line->at = (struct node){.line = line->at.line + 1, .column = 1};
        line->text = slice_trim(slice_first(text, slice_find(text, '#')));
        line->doubted |= speaks_of_denying(slice_after(text, slice_find(text, '#')));
        if (line->text.length)
            return true;
    }
    return false;
}

struct slice next_word(struct slice *text)
{
    size_t end = 0;
    while (end < text->length && text->data[end] != ' ' && text->data[end] != '\t')
        end++;
    struct slice word = slice_first(*text, end);
    *text = slice_trim(slice_after(*text, end));
    return word;
}
