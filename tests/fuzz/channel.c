/* The bytes of a channel between two processes: their framing, and what the monitor may send. */
#include "common/wire.h"
#include "proxy/keeper/hearing.h"
#include "proxy/worker/monitor.h"
#include "tests/fuzz/fuzz.h"

#include <sys/socket.h>

#define FUZZ_LENGTH_MAX 512
#define MESSAGE_MAX 100

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    REQUIRE(loop_open(&(struct error){{0}}));
    return 0;
}

/* Bytes are put straight into its input. */
static void open_unconnected(struct channel *channel)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    REQUIRE(fd >= 0);
    channel_open(channel, fd, false, NULL);
}

/* Writes each message out again. Without dice, the input comes whole. Returns whether it broke. */
static bool copy_messages(struct slice input, struct dice *dice, struct buffer *copy)
{
    CLEANUP(channel_close) struct channel channel;
    open_unconnected(&channel);
    channel.message_max = MESSAGE_MAX;
    while (input.length && !channel.broken) {
        struct slice piece = dice ? fuzz_take_piece(&input, dice) : input;
        input.length = dice ? input.length : 0;
        buffer_add(&channel.input, piece);
        for (struct message message; channel_receive(&channel, &message);) {
            REQUIRE(message.body.length <= MESSAGE_MAX);
            wire_put_number(copy, message.type, 1);
            wire_put(copy, message.body);
        }
    }
    return channel.broken;
}

/* With no answer in between, only one question passes, and then less than a message's header. */
static void check_monitor(struct slice input, struct dice *dice)
{
    static const char question[] = {MONITOR_QUESTION, 0, 0, 0, 0};
    bool begins_well = slice_starts_with(input, SLICE_OF_BYTES(question));
    bool must_pass = input.length < (begins_well ? 2 : 1) * sizeof question;
    bool asked = false, passes = true;
    CLEANUP(channel_close) struct channel channel;
    open_unconnected(&channel);
    while (input.length && passes) {
        buffer_add(&channel.input, fuzz_take_piece(&input, dice));
        passes = hearing_take_question(&channel, &asked);
    }
    REQUIRE(passes == must_pass && (!passes || asked == begins_well));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = fuzz_slice(data, size);
    struct dice dice = dice_of(input);
    SCOPED_BUFFER(whole);
    SCOPED_BUFFER(split);
    REQUIRE(copy_messages(input, NULL, &whole) == copy_messages(input, &dice, &split));
    REQUIRE(slice_equal(buffer_slice(&whole), buffer_slice(&split)));
    REQUIRE(slice_starts_with(input, buffer_slice(&whole)));
    check_monitor(input, &dice);
    return 0;
}
