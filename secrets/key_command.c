#include "secrets/key_command.h"

#include "common/text.h"
#include "secrets/supplier.h"

#define OUTPUT_MAX KIB

bool key_command_split(struct slice line, struct buffer *words, struct error *error)
{
    for (size_t i = 0; i < line.length; i++)
        if ((uint8_t)line.data[i] < ' ')
            return fail(error, "the key command holds a control character");
    return supplier_split(line, words, error);
}

bool key_command_pin(struct slice line, struct buffer *pinned, struct error *error)
{
    SCOPED_BUFFER(words);
    struct slice rest, word;
    if (!key_command_split(line, &words, error))
        return false;
    slice_cut(buffer_slice(&words), '\0', &word, &rest);
    CLEANUP(string_free) char *program = supplier_find(word.data);
    if (!program)
        return fail(error, "the key command's program is not on the PATH");
    text_add_shell_word(pinned, slice_of(program));
    while (slice_cut(rest, '\0', &word, &rest)) {
        buffer_add_char(pinned, ' ');
        text_add_shell_word(pinned, word);
    }
    return true;
}

bool key_command_run(struct slice line, int64_t timeout, struct buffer *output, struct error *error)
{
    SCOPED_BUFFER(words);
    if (!key_command_split(line, &words, error))
        return false;
    if (words.data[0] != '/')
        return fail(error, "the key command must name its program by its full path");
    struct supplier supplier = {buffer_slice(&words), NULL, timeout, OUTPUT_MAX};
    return supplier_run(&supplier, output, error) || fail_within(error, "the key command");
}
