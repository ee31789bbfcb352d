/* Another tool's allowlist: in the format that it is recognised as, and in one that it is told. */
#include "policy/import/import.h"

#include "policy/image.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/plain_text.h"

#define FUZZ_RUNS 5000

static const char *service_of_variable(struct slice variable)
{
    return slice_is(variable, "GITHUB_TOKEN") ? "github" : NULL;
}

static bool is_one_plain_line(const char *text)
{
    return is_plain_text(slice_of(text)) && !strchr(text, '\n');
}

static void check(struct slice bytes, const char *format)
{
    struct import_request request = {"source", bytes, format, service_of_variable};
    CLEANUP(import_free) struct import result = {0};
    struct error error = {{0}};
    if (!import_convert(&request, &result, &error)) {
        /* That is how it says that what it wrote did not load. */
        REQUIRE(!slice_starts_with(slice_of(error.message), SLICE("cannot convert")));
        REQUIRE(error.message[0]);
        return;
    }
    CLEANUP(policy_release_at)
    struct policy *policy = policy_load_text("result", buffer_slice(&result.policy), &error);
    REQUIRE(policy && !POLICY_ROWS(policy, TABLE_FILES, struct source_file));
    REQUIRE(is_plain_text(buffer_slice(&result.policy)));
    BUFFER_FOREACH(const struct omission, omission, &result.omissions)
        REQUIRE(is_one_plain_line(omission->message));
    BUFFER_FOREACH(const char *, command, &result.commands)
        REQUIRE(is_one_plain_line(*command));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const formats[] = {"srt", "kit", "sbx", "iron-proxy", "smokescreen", "list"};
    struct slice input = fuzz_slice(data, size);
    struct dice dice = dice_of(input);
    check(input, NULL);
    check(input, formats[dice_roll(&dice, COUNT_OF(formats))]);
    return 0;
}
