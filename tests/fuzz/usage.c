/* A sandbox's account, which any worker can overwrite, and then the file that it is saved in. */
#include "sandbox/usage.h"

#include "common/wire.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/scratch.h"

#define FUZZ_RUNS 10000
#define FUZZ_LENGTH_MAX 1100
#define NOW ((int64_t)1800000000000)

/* The input is two states of the account, and the file. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = {fuzz_slice(data, size), false};
    struct slice states[] = {cursor_bytes(&input, sizeof(struct account)),
                             cursor_bytes(&input, sizeof(struct account))};
    if (input.broken)
        return 0;
    CLEANUP(string_free) char *path = scratch_write("task.usage", input.rest);
    struct account account = {0}, next = {0};
    struct usage saved, loaded;
    struct error error;
    if (!usage_load(path, &account, &saved, &error))
        return 0;

    for (size_t i = 0; i < COUNT_OF(states); i++) {
        memcpy(&account, states[i].data, sizeof account);
        REQUIRE(usage_save(path, &account, &saved, NOW, &error));
    }
    REQUIRE(usage_load(path, &next, &loaded, &error));
    for (enum measure measure = 0; measure < METER_COUNT; measure++)
        for (enum period period = 0; period < PERIOD_COUNT; period++)
            REQUIRE(loaded.readings[measure][period].used ==
                    LARGER(saved.readings[measure][period].used, 0));
    return 0;
}
