#include "secrets/aws_keys.h"

#include "common/json.h"
#include "common/text.h"

static const struct {
    const char *member, *variable, *column;
} names[AWS_PART_COUNT] = {
    {"AccessKeyId", "AWS_ACCESS_KEY_ID", "Access key ID"},
    {"SecretAccessKey", "AWS_SECRET_ACCESS_KEY", "Secret access key"},
    {"SessionToken", "AWS_SESSION_TOKEN", "Session token"},
};

const char *aws_variable(enum aws_part part)
{
    return names[part].variable;
}

static struct slice unquote(struct slice text)
{
    text = slice_trim(text);
    if (slice_skip(&text, SLICE("\"")))
        return slice_first(text, slice_find(text, '"'));
    if (slice_skip(&text, SLICE("'")))
        return slice_first(text, slice_find(text, '\''));
    return slice_first(text, slice_find(text, ' '));
}

static bool next_line(struct slice *text, struct slice *line)
{
    while (slice_next(text, '\n', line)) {
        slice_chop(line, SLICE("\r"));
        *line = slice_trim(*line);
        if (line->length && line->data[0] != '#' && line->data[0] != ';')
            return true;
    }
    return false;
}

static bool take(struct aws_keys *keys, enum aws_part part, struct slice value, struct error *error)
{
    if (buffer_length(&keys->parts[part]))
        return fail(error, "it holds more than one set of keys; give one profile, as "
                           "`aws configure export-credentials --profile NAME` prints it");
    buffer_add(&keys->parts[part], value);
    return true;
}

static void read_json(struct slice text, struct aws_keys *keys)
{
    static const char *const wrappers[] = {"Credentials", "AccessKey"};
    json_wipe_when_freed();
    CLEANUP(json_decref_at)
    json_t *root = json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, NULL);
    const json_t *object = root;
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (json_object_get(root, wrappers[i]))
            object = json_object_get(root, wrappers[i]);
    for (enum aws_part part = 0; part < AWS_PART_COUNT; part++)
        buffer_add_string(&keys->parts[part], json_text(object, names[part].member));
}

/* A shell's word may stand before it: "export ", "set " or "$Env:". */
static bool ends_with_name(struct slice text, const char *name)
{
    size_t start = text.length;
    while (start && (ascii_is_alnum(text.data[start - 1]) || text.data[start - 1] == '_'))
        start--;
    return slice_is_nocase(slice_after(text, start), name);
}

static bool read_assignments(struct slice text, struct aws_keys *keys, struct error *error)
{
    for (struct slice line, name, value; next_line(&text, &line);)
        for (enum aws_part part = 0; part < AWS_PART_COUNT; part++) {
            if (!slice_cut(line, '=', &name, &value) ||
                !ends_with_name(slice_trim(name), names[part].variable))
                continue;
            if (!take(keys, part, unquote(value), error))
                return false;
        }
    return true;
}

static bool read_table(struct slice text, struct aws_keys *keys, struct error *error)
{
    struct slice header = {0}, row, title, cell;
    next_line(&text, &header);
    while (next_line(&text, &row))
        for (struct slice titles = header;
             slice_next(&titles, ',', &title) && slice_next(&row, ',', &cell);)
            for (enum aws_part part = 0; part < AWS_PART_COUNT; part++)
                if (slice_contains(title, slice_of(names[part].column)) &&
                    !take(keys, part, unquote(cell), error))
                    return false;
    return true;
}

static void read_joined(struct slice text, struct aws_keys *keys)
{
    struct slice id, secret, token;
    slice_cut(text, ':', &id, &text);
    slice_cut(text, ':', &secret, &token);
    buffer_add(&keys->parts[AWS_KEY_ID], id);
    buffer_add(&keys->parts[AWS_SECRET_KEY], secret);
    buffer_add(&keys->parts[AWS_SESSION_TOKEN], token);
}

static bool is_one_word(struct slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if ((uint8_t)text.data[i] <= ' ' || (uint8_t)text.data[i] > '~')
            return false;
    return true;
}

static bool check(const struct aws_keys *keys, struct error *error)
{
    struct slice id = buffer_slice(&keys->parts[AWS_KEY_ID]);
    if (!id.length || !buffer_length(&keys->parts[AWS_SECRET_KEY]))
        return fail(error, "it needs an access key's ID and its secret: give ID:SECRET, or what "
                           "`aws configure export-credentials` prints");
    for (enum aws_part part = 0; part < AWS_PART_COUNT; part++)
        if (!is_one_word(buffer_slice(&keys->parts[part])) ||
            (part == AWS_KEY_ID && !slice_is_made_of(id, "-_.@")))
            return fail(error, "its %s holds a character that cannot be in one",
                        names[part].member);
    if (slice_starts_with(id, SLICE("ASIA")) && !buffer_length(&keys->parts[AWS_SESSION_TOKEN]))
        return fail(error, "the key is a temporary one, so it needs its session token too");
    return true;
}

bool aws_keys_read(struct slice text, struct aws_keys *keys, struct error *error)
{
    for (enum aws_part part = 0; part < AWS_PART_COUNT; part++)
        keys->parts[part] = (struct buffer){.secret = true};
    text = text_skip_marks(text);
    struct slice rest = text, first = {0}, second;
    next_line(&rest, &first);

    if (slice_starts_with(first, SLICE("{")))
        read_json(text, keys);
    else if (slice_contains(first, slice_of(names[AWS_KEY_ID].column)))
        return read_table(text, keys, error) && check(keys, error);
    else if (!next_line(&rest, &second))
        read_joined(first, keys);
    else if (!read_assignments(text, keys, error))
        return false;
    return check(keys, error);
}

void aws_keys_write(const struct aws_keys *keys, struct buffer *out)
{
    buffer_add_string(out, "{\"Version\":1");
    for (enum aws_part part = 0; part < AWS_PART_COUNT; part++) {
        if (!buffer_length(&keys->parts[part]))
            continue;
        buffer_printf(out, ",\"%s\":", names[part].member);
        text_add_json(out, buffer_slice(&keys->parts[part]));
    }
    buffer_add_char(out, '}');
}

void aws_keys_free(struct aws_keys *keys)
{
    for (enum aws_part part = 0; part < AWS_PART_COUNT; part++)
        buffer_free(&keys->parts[part]);
}
