/* A worker's messages to the keeper: a digit for the type and then the body, between separators. */
#include "common/file.h"
#include "common/wire.h"
#include "proxy/keeper/approvals.h"
#include "proxy/worker/petition.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/lone_keeper.h"
#include "tests/fuzz/support/plain_text.h"

#include <unistd.h>

#define FUZZ_RUNS 10000
#define SEPARATOR SLICE("\n--\n")

/* Another worker's request waits throughout. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    static struct puppet bystander;
    SCOPED_BUFFER(message);
    petition_write(&(struct petition){.sandbox = SLICE(LONE_SANDBOX),
                                      .method = SLICE("GET"),
                                      .host = SLICE("bystander.test"),
                                      .port = 443},
                   &message);
    puppet_open(&bystander);
    REQUIRE(!puppet_say(&bystander, ASK_APPROVAL, buffer_slice(&message)));
    return 0;
}

static json_t *parse(struct slice text)
{
    json_t *value =
        json_loadb(text.data, text.length, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    REQUIRE(value && is_plain_text(text));
    return value;
}

/* Nothing is approved, since nobody has been asked. */
static void check_answers(const struct channel *channel)
{
    for (struct cursor rest = {buffer_slice(&channel->output), false}; cursor_has_more(&rest);) {
        uint64_t type = cursor_number(&rest, 1);
        struct cursor body = {cursor_take(&rest), false};
        REQUIRE(type == TELL_LEAF || type == TELL_ANSWER || type == TELL_SANDBOX);
        cursor_number(&body, 8);
        REQUIRE(type != TELL_ANSWER || cursor_number(&body, 1) != ANSWER_ALLOW);
    }
}

/* The only change that a worker can bring about is the pause that the policy asks for. */
static void check_log(bool paused)
{
    SCOPED_BUFFER(log);
    struct chained_line chained;
    size_t changes = 0;
    auditor_add_admin((struct admin_record){.action = "reload"}); /* which writes all that waits */
    REQUIRE(file_read(auditor_path(), BUFFER_MAX, &log, &(struct error){{0}}));
    struct slice rest = buffer_slice(&log), line;
    REQUIRE(slice_chop(&rest, SLICE("\n")));
    while (slice_cut(rest, '\n', &line, &rest)) { /* all but that last one */
        json_auto_t *record = parse(line);
        bool is_change = strcmp(json_text(record, "kind"), "admin") == 0;
        REQUIRE(chain_parse(line, &chained) && !chained.marks.unchained);
        REQUIRE(is_change
                    ? strcmp(json_text(record, "cause"), "metadata_attempt") == 0
                    : !json_object_get(record, "actor") && !json_object_get(record, "action"));
        changes += is_change;
    }
    REQUIRE(changes == paused);
    REQUIRE(truncate(auditor_path(), 0) == 0);
}

static void check_what_is_shown(void)
{
    static long long last;
    SCOPED_BUFFER(feed);
    CLEANUP(string_free) char *after = string_format("%lld", last);
    REQUIRE(feed_describe(slice_of(after), &feed));
    json_auto_t *news = parse(buffer_slice(&feed)), *approvals = approvals_describe();
    last = json_count(news, "last");

    CLEANUP(string_free) char *text = json_dumps(approvals, 0);
    REQUIRE(text && is_plain_text(slice_of(text)));
    REQUIRE(approvals_waiting() <= WAITING_PER_SANDBOX_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct puppet puppet;
    puppet_open(&puppet);
    for (struct slice input = fuzz_slice(data, size); input.length;) {
        struct slice message = fuzz_take_until(&input, SEPARATOR);
        unsigned type = fuzz_take_byte(&message) % 16;
        if (puppet_say(&puppet, type, message))
            break;
    }
    REQUIRE(puppet.hearing.synced >= LONE_TICKET && puppet.hearing.synced <= LONE_TICKET + 2);
    check_answers(&puppet.hearing.channel);
    check_what_is_shown();
    check_log(resident_sandbox(LONE_SANDBOX)->paused);

    puppet_close(&puppet);
    REQUIRE(approvals_waiting() == 1);
    resident_set_paused(LONE_SANDBOX, false);
    return 0;
}
