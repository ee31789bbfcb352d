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

static struct slice take_line(struct slice *rest)
{
    size_t end = 0;
    while (end < rest->length && rest->data[end] != '\n' && rest->data[end] != '\r')
        end++;
    struct slice text = slice_first(*rest, end);
    *rest = slice_after(*rest, end);
    if (!slice_skip(rest, SLICE("\r\n")))
        *rest = slice_after(*rest, 1);
    return text;
}

struct slice join_continued_lines(struct slice text, struct buffer *out)
{
    bool goes_on = false;
    for (size_t endings = 1; text.length; endings++) {
        struct slice line = take_line(&text), words = slice_trim(line);
        if (words.length && words.data[0] != '#') {
            goes_on = slice_ends_with(line, SLICE("\\"));
            buffer_add(out, slice_first(words, words.length - goes_on));
        }
        for (; endings && !goes_on; endings--)
            buffer_add_char(out, '\n');
    }
    if (goes_on) /* the text was cut short, so this line must not pass for a whole one */
        buffer_add_char(out, '\\');
    return buffer_slice(out);
}

static size_t find_comment(const struct line *line, struct slice text)
{
    size_t at = slice_find(text, '#');
    while (line->words_hold_hashes && at && at < text.length &&
           !slice_has(SLICE(" \t"), text.data[at - 1]))
        at += 1 + slice_find(slice_after(text, at + 1), '#');
    return at;
}

bool next_line(struct line *line)
{
    line->doubted = false;
    while (line->rest.length) {
        struct slice text = take_line(&line->rest);
        line->at = (struct node){.line = line->at.line + 1, .column = 1};
        size_t comment = find_comment(line, text);
        line->text = slice_trim(slice_first(text, comment));
        line->doubted |= speaks_of_denying(slice_after(text, comment));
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
