#include "secrets/key_file.h"

#include "common/file.h"
#include "secrets/key_command.h"

#include <sys/stat.h>

static const char *const labels[] = {
    [KEY_PLAIN] = "",
    [KEY_PASSPHRASE] = "scrypt: ",
    [KEY_COMMAND] = "command: ",
    [KEY_CREDENTIAL] = "credential: ",
};

static struct slice take_line(struct slice *rest)
{
    struct slice line = slice_first(*rest, slice_find(*rest, '\n'));
    *rest = slice_after(*rest, line.length + 1);
    slice_chop(&line, SLICE("\r"));
    return slice_trim(line);
}

bool key_file_parse(struct slice text, struct key_file *file)
{
    *file = (struct key_file){.detail = take_line(&text), .timeout = KEY_COMMAND_TIMEOUT};
    for (size_t way = KEY_PLAIN + 1; way < COUNT_OF(labels) && file->way == KEY_PLAIN; way++)
        if (slice_skip(&file->detail, slice_of(labels[way])))
            file->way = (enum key_way)way;

    struct slice line = take_line(&text);
    if (file->way == KEY_COMMAND && slice_skip(&line, SLICE("timeout: "))) {
        if (!duration_parse(line, &file->timeout, &(struct error){{0}}))
            return false;
        line = take_line(&text);
    }
    if (line.length && !slice_skip(&line, SLICE("keys: ")))
        return false;
    file->keys = line;
    return !text.length && (file->keys.length || file->way != KEY_PASSPHRASE);
}

void key_file_format(const struct key_file *file, struct buffer *text)
{
    buffer_add_string(text, labels[file->way]);
    buffer_add(text, file->detail);
    if (file->way == KEY_COMMAND)
        buffer_printf(text, "\ntimeout: %lldms", (long long)file->timeout);
    if (file->keys.length)
        buffer_printf(text, "\nkeys: %.*s", SLICE_ARGS(file->keys));
    buffer_add_char(text, '\n');
}

void key_file_list_command(const char *path, struct buffer *words)
{
    SECRET_BUFFER(text);
    SCOPED_BUFFER(own);
    struct key_file file;
    struct error ignored;
    struct stat status;
    /* A pipe can be read only once. */
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        file_read(path, KEY_FILE_MAX, &text, &ignored) &&
        key_file_parse(buffer_slice(&text), &file) && file.way == KEY_COMMAND &&
        key_command_split(file.detail, &own, &ignored))
        buffer_add(words, buffer_slice(&own));
}
