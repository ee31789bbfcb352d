#include "cell/git_config.h"

#include "common/text.h"

/* The end of the text counts as the end of a line. */
static char take(struct slice *rest)
{
    if (!rest->length || slice_skip(rest, SLICE("\r\n")))
        return '\n';
    char c = rest->data[0];
    *rest = slice_after(*rest, 1);
    return c;
}

static struct slice take_name(struct slice *rest)
{
    struct slice name = {rest->data, 0};
    while (name.length < rest->length &&
           (ascii_is_alnum(name.data[name.length]) || name.data[name.length] == '-'))
        name.length++;
    *rest = slice_after(*rest, name.length);
    return name;
}

static void skip_line(struct slice *rest)
{
    *rest = slice_after(*rest, slice_find(*rest, '\n') + 1);
}

/* What follows a "[". A subsection is in quotes, and may hold a "]". */
static struct slice take_section(struct slice *rest)
{
    struct slice name = take_name(rest);
    bool quoted = false;
    for (char c; (c = take(rest)) != '\n' && (quoted || c != ']');) {
        if (c == '\\')
            take(rest);
        else if (c == '"')
            quoted = !quoted;
    }
    return name;
}

/* What follows a backslash. At the end of a line, it joins the next one on. */
static void take_escape(struct slice *rest, struct buffer *value)
{
    char c = take(rest);
    if (c != '\n')
        buffer_add_char(value, (char)(c == 'n' ? '\n' : c == 't' ? '\t' : c == 'b' ? '\b' : c));
}

/* What follows a "=", without its quotes, a comment, or the blanks at either end. */
static void take_value(struct slice *rest, struct buffer *value)
{
    bool quoted = false;
    size_t length = 0;
    for (char c; (c = take(rest)) != '\n';) {
        if (!quoted && (c == '#' || c == ';')) {
            skip_line(rest);
            break;
        }
        bool blank = !quoted && (c == ' ' || c == '\t' || c == '\r');
        if (c == '\\')
            take_escape(rest, value);
        else if (c == '"')
            quoted = !quoted;
        else if (!blank || length)
            buffer_add_char(value, c);
        if (!blank)
            length = buffer_length(value);
    }
    buffer_truncate(value, length);
}

void git_config_list_includes(struct slice text, struct buffer *paths)
{
    struct slice section = {0}, key = {0};
    for (text = text_skip_marks(text); text.length;) {
        SCOPED_BUFFER(value);
        if (ascii_is_alnum(text.data[0]))
            key = take_name(&text);
        char c = take(&text);
        if (c == '#' || c == ';')
            skip_line(&text);
        else if (c == '[')
            section = take_section(&text);
        else if (c == '=')
            take_value(&text, &value);

        if (buffer_length(&value) && slice_is_nocase(key, "path") &&
            (slice_is_nocase(section, "include") || slice_is_nocase(section, "includeIf"))) {
            buffer_add(paths, buffer_slice(&value));
            buffer_add_char(paths, '\0');
        }
    }
}
