/*
 * What an origin sends on one connection, in HTTP/1.1, after a line whose first letter says what it
 * is asked: H for HEAD, W for a WebSocket, else GET. support/talk.h has the properties.
 */
#include "tests/fuzz/support/talk.h"

#define FUZZ_RUNS 10000
#define AFTER_METHOD " / HTTP/1.1\r\nHost: web.test\r\n"

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    REQUIRE(loop_open(&(struct error){{0}}));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = fuzz_slice(data, size), line = fuzz_take_until(&input, SLICE("\n"));
    uint8_t letter = fuzz_take_byte(&line);
    struct slice request = letter == 'H'   ? SLICE("HEAD" AFTER_METHOD "\r\n")
                           : letter == 'W' ? SLICE("GET" AFTER_METHOD "Upgrade: websocket\r\n\r\n")
                                           : SLICE("GET" AFTER_METHOD "\r\n");
    SCOPED_BUFFER(bytes);
    talk_stretch(&bytes, input);
    talk_check(request, buffer_slice(&bytes));
    return 0;
}
