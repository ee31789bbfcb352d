/* Texts that hold keys: a .env file for `secret import`, AWS's keys, and the master key's file. */
#include "cli/dotenv.h"
#include "secrets/aws_keys.h"
#include "secrets/key_file.h"
#include "secrets/lookalike.h"
#include "tests/fuzz/fuzz.h"

#define FUZZ_LENGTH_MAX 1024

/* The kept inputs have this in every value. */
#define CANARY "hunter2"

static void check_refusal(const struct error *error)
{
    REQUIRE(error->message[0] && !strstr(error->message, CANARY));
}

/* A value that is not computed means just what it says, so it means the same in single quotes. */
static void check_assignment(const struct assignment *read)
{
    SCOPED_BUFFER(text);
    SCOPED_BUFFER(assignments);
    if (read->computed || slice_has(read->value, '\''))
        return;
    buffer_printf(&text, "%.*s='%.*s'", SLICE_ARGS(read->name), SLICE_ARGS(read->value));
    REQUIRE(dotenv_read(buffer_slice(&text), &assignments, &(struct error){{0}}));
    REQUIRE(BUFFER_COUNT(&assignments, struct assignment) == 1);
    const struct assignment *again = BUFFER_ITEMS(&assignments, struct assignment);
    REQUIRE(slice_equal(again->name, read->name) && slice_equal(again->value, read->value) &&
            !again->computed);
}

static void check_dotenv(struct slice text)
{
    SCOPED_BUFFER(assignments);
    struct error error = {{0}};
    if (!dotenv_read(text, &assignments, &error))
        check_refusal(&error);
    BUFFER_FOREACH(const struct assignment, each, &assignments) {
        struct slice before = slice_first(text, (size_t)(each->name.data - text.data));
        REQUIRE(each->line == 1 + slice_count(before, slice_has(text, '\n') ? '\n' : '\r'));
        check_assignment(each);
        name_suggests_credential(each->name);
    }
    value_suggests_credential(text);
}

static void check_aws_keys(struct slice text)
{
    CLEANUP(aws_keys_free) struct aws_keys keys = {0}, again = {0};
    SECRET_BUFFER(written);
    struct error error = {{0}};
    if (!aws_keys_read(text, &keys, &error)) {
        check_refusal(&error);
        return;
    }
    aws_keys_write(&keys, &written);
    REQUIRE(aws_keys_read(buffer_slice(&written), &again, &error));
    for (enum aws_part part = 0; part < AWS_PART_COUNT; part++)
        REQUIRE(slice_equal(buffer_slice(&keys.parts[part]), buffer_slice(&again.parts[part])));
}

/* We write no NUL or carriage return there. */
static void check_key_file(struct slice text)
{
    struct key_file file, again;
    SECRET_BUFFER(written);
    if (!key_file_parse(text, &file) || slice_has(text, '\0') || slice_has(text, '\r'))
        return;
    key_file_format(&file, &written);
    REQUIRE(key_file_parse(buffer_slice(&written), &again));
    REQUIRE(again.way == file.way && slice_equal(again.detail, file.detail) &&
            slice_equal(again.keys, file.keys));
    REQUIRE(file.way != KEY_COMMAND || again.timeout == file.timeout);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_dotenv(fuzz_slice(data, size));
    check_aws_keys(fuzz_slice(data, size));
    check_key_file(fuzz_slice(data, size));
    return 0;
}
