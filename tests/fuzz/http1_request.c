/* What a client sends on one connection, in HTTP/1.1. support/talk.h has the properties. */
#include "tests/fuzz/support/talk.h"

#define FUZZ_RUNS 10000

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    REQUIRE(loop_open(&(struct error){{0}}));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_BUFFER(bytes);
    talk_stretch(&bytes, fuzz_slice(data, size));
    talk_check(SLICE(""), buffer_slice(&bytes));
    return 0;
}
