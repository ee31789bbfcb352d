/* The three messages of a SOCKS5 client, one after another, and cut at every byte. */
#include "proxy/net/socks.h"
#include "common/wire.h"
#include "tests/fuzz/fuzz.h"

#define FUZZ_RUNS 10000
#define FUZZ_LENGTH_MAX 600

/* Reads one message, and appends what it said. */
typedef enum socks_result reader(struct slice *input, struct buffer *said);

static enum socks_result read_greeting(struct slice *input, struct buffer *said)
{
    struct slice message = *input;
    enum socks_method method;
    enum socks_result result = socks_read_greeting(input, &method);
    if (result != SOCKS_READ)
        return result;
    struct slice offered = slice_first(slice_after(message, 2), (uint8_t)message.data[1]);
    REQUIRE(input->length == message.length - 2 - offered.length);
    REQUIRE(method == SOCKS_NO_METHOD || slice_has(offered, (char)method));
    socks_write_method(said, method);
    return result;
}

static enum socks_result read_password(struct slice *input, struct buffer *said)
{
    struct slice message = *input, parts[2];
    enum socks_result result = socks_read_password(input, &parts[0], &parts[1]);
    if (result != SOCKS_READ)
        return result;
    buffer_add_char(said, 1);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        wire_put_number(said, parts[i].length, 1);
        buffer_add(said, parts[i]);
    }
    REQUIRE(slice_equal(buffer_slice(said), slice_first(message, message.length - input->length)));
    return result;
}

static enum socks_result read_request(struct slice *input, struct buffer *said)
{
    struct authority to, again;
    bool connects;
    enum socks_result result = socks_read_request(input, &connects, &to);
    if (result != SOCKS_READ || !connects)
        return result;

    /* Whichever type of address it came as, it means the same when it is sent as a name. */
    buffer_add(said, SLICE("\5\1\0\3"));
    wire_put_number(said, to.host.length, 1);
    buffer_add(said, host_name(&to.host));
    wire_put_number(said, to.port, 2);
    struct slice written = buffer_slice(said);
    REQUIRE(socks_read_request(&written, &connects, &again) == SOCKS_READ && !written.length);
    REQUIRE(host_equal(&to.host, &again.host) && to.host.literal == again.host.literal);
    REQUIRE(to.port && to.port == again.port);
    return result;
}

/* Whatever any start of the input decides, the whole decides too. */
static void take_message(reader *read, struct slice *input)
{
    struct slice all = *input;
    SCOPED_BUFFER(said);
    enum socks_result result = read(input, &said), early = SOCKS_INCOMPLETE;
    size_t taken = all.length - input->length;
    REQUIRE((result == SOCKS_READ) == (taken > 0));

    for (size_t length = 0; length <= all.length && early == SOCKS_INCOMPLETE; length++) {
        CLEANUP(string_free) char *copy = fuzz_copy(slice_first(all, length));
        SCOPED_BUFFER(said_early);
        struct slice rest = {copy, length};
        early = read(&rest, &said_early);
        if (early == SOCKS_READ)
            REQUIRE(length == taken && !rest.length &&
                    slice_equal(buffer_slice(&said), buffer_slice(&said_early)));
    }
    REQUIRE(early == result);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = fuzz_slice(data, size);
    take_message(read_greeting, &input);
    take_message(read_password, &input);
    take_message(read_request, &input);
    return 0;
}
