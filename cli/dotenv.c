#include "cli/dotenv.h"

#include "common/text.h"

static bool is_one_of(struct slice text, size_t at, const char *set)
{
    return at < text.length && slice_has(slice_of(set), text.data[at]);
}

static struct slice take(struct slice *text, size_t count)
{
    struct slice taken = slice_first(*text, count);
    *text = slice_after(*text, count);
    return taken;
}

static struct slice take_until(struct slice *text, const char *set)
{
    size_t count = 0;
    while (count < text->length && !is_one_of(*text, count, set))
        count++;
    return take(text, count);
}

static void skip(struct slice *text, const char *set)
{
    while (is_one_of(*text, 0, set))
        take(text, 1);
}

/* It may run over several lines, as a private key does. */
static bool take_quoted(struct slice *text, struct slice *value)
{
    char quote = take(text, 1).data[0];
    size_t count = 0;
    while (count < text->length && text->data[count] != quote)
        count += quote == '"' && text->data[count] == '\\' ? 2 : 1;
    *value = take(text, count);
    return take(text, 1).length;
}

/* A "#" starts a comment only after a space. */
static struct slice without_comment(struct slice line)
{
    size_t count = 0;
    while (count < line.length &&
           !(is_one_of(line, count, " \t") && is_one_of(line, count + 1, "#")))
        count++;
    return slice_trim(slice_first(line, count));
}

static bool take_value(struct slice *text, struct assignment *assignment, struct error *error)
{
    struct slice ahead = *text;
    skip(&ahead, " \t");
    bool literal = is_one_of(ahead, 0, "'");
    if (is_one_of(ahead, 0, "'\"")) {
        *text = ahead;
        if (!take_quoted(text, &assignment->value))
            return fail(error, "its quote is never closed");
        struct slice after = without_comment(take_until(text, "\r\n"));
        assignment->computed = after.length && !slice_is(after, ";") && !is_one_of(after, 0, "#");
    } else {
        assignment->value = without_comment(take_until(text, "\r\n"));
    }
    for (size_t i = 0; !literal && i < assignment->value.length; i++)
        assignment->computed |= is_one_of(assignment->value, i, "$`\\");
    return true;
}

static bool take_line(struct slice *text, size_t line, struct buffer *assignments,
                      struct error *error)
{
    if (is_one_of(*text, 0, "#")) {
        take_until(text, "\r\n");
        return true;
    }
    if (slice_skip(text, SLICE("export ")) || slice_skip(text, SLICE("export\t")))
        skip(text, " \t");
    struct assignment assignment = {.name = slice_trim(take_until(text, "=\r\n")), .line = line};
    if (!assignment.name.length || !slice_is_made_of(assignment.name, "_.-"))
        return fail(error, "it is not NAME=VALUE; mend it, or start it with #");
    if (!slice_skip(text, SLICE("=")))
        return true; /* Docker's way to pass a variable on */
    if (!take_value(text, &assignment, error))
        return false;
    BUFFER_PUSH(assignments, assignment);
    return true;
}

bool dotenv_read(struct slice text, struct buffer *assignments, struct error *error)
{
    if (slice_has(text, '\0'))
        return fail(error, "it is UTF-16, or not text; save it as UTF-8");
    char ending = slice_has(text, '\n') ? '\n' : '\r';
    for (size_t line = 1; text.length;) {
        struct slice before = text;
        text = text_skip_marks(text);
        if (is_one_of(text, 0, " \t\r\n"))
            take(&text, 1);
        else if (text.length && !take_line(&text, line, assignments, error))
            return fail_within(error, "line %zu", line);
        line += slice_count(slice_first(before, before.length - text.length), ending);
    }
    return true;
}
