/* The includes in a configuration file of git's, which a command in a run may have written. */
#include "cell/git_config.h"
#include "tests/fuzz/fuzz.h"

#define FUZZ_RUNS 50000
#define FUZZ_LENGTH_MAX 200

/* As git itself would write it, but for a line that is continued now and then. */
static void add_quoted(struct buffer *out, struct slice path)
{
    struct dice dice = dice_of(path);
    buffer_add_char(out, '"');
    for (size_t i = 0; i < path.length; i++) {
        char c = path.data[i];
        if (!dice_roll(&dice, 8))
            buffer_add_string(out, dice_roll(&dice, 2) ? "\\\n" : "\\\r\n");
        if (c == '"' || c == '\\' || c == '\n')
            buffer_add_char(out, '\\');
        buffer_add_char(out, (char)(c == '\n' ? 'n' : c));
    }
    buffer_add_char(out, '"');
}

/* Whatever comes before an include, it is found, and so is all that was found without it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = fuzz_slice(data, size);
    SCOPED_BUFFER(unfinished);
    git_config_list_includes(text, &unfinished);
    REQUIRE(buffer_length(&unfinished) <= size);

    SCOPED_BUFFER(longer);
    SCOPED_BUFFER(expected);
    buffer_add(&longer, text);
    buffer_add_string(&longer, "\n\n");
    git_config_list_includes(buffer_slice(&longer), &expected);
    buffer_add_string(&longer, "[include]\npath = x");
    add_quoted(&longer, text);
    buffer_add_char(&expected, 'x');
    buffer_add(&expected, text);
    buffer_add_char(&expected, '\0');

    SCOPED_BUFFER(found);
    git_config_list_includes(buffer_slice(&longer), &found);
    REQUIRE(slice_equal(buffer_slice(&found), buffer_slice(&expected)));
    return 0;
}
