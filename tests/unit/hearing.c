/* What the keeper does when a worker, or the monitor, sends what no sound one would. */
#include "common/json_line.h"
#include "common/wire.h"
#include "proxy/worker/incident.h"
#include "proxy/worker/monitor.h"
#include "tests/fuzz/support/lone_keeper.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <unistd.h>

#define PUPPET(name)                          \
    CLEANUP(puppet_close) struct puppet name; \
    puppet_open(&name)

static const char *say_ticket(struct puppet *puppet, uint64_t ticket)
{
    SCOPED_BUFFER(body);
    wire_put_number(&body, ticket, 8);
    return puppet_say(puppet, REPORT_SYNCED, buffer_slice(&body));
}

TEST(a_worker_can_send_back_only_the_next_ticket_that_is_out)
{
    static const uint64_t wrong[] = {0, LONE_TICKET, LONE_TICKET + 2, UINT64_MAX};
    for (EACH(ticket, wrong)) {
        PUPPET(puppet);
        assert_non_null(say_ticket(&puppet, *ticket));
        assert_int_equal(puppet.hearing.synced, LONE_TICKET);
    }
    PUPPET(puppet);
    assert_null(say_ticket(&puppet, LONE_TICKET + 1));
    assert_null(say_ticket(&puppet, LONE_TICKET + 2));
    assert_non_null(say_ticket(&puppet, LONE_TICKET + 3));
    assert_int_equal(puppet.hearing.synced, LONE_TICKET + 2);
}

TEST(nothing_is_heard_of_a_worker_after_its_first_offence)
{
    static const char unknown[] = {99, 0, 0, 0, 0};
    PUPPET(puppet);
    BUFFER_PUSH(&puppet.hearing.channel.input, unknown);
    assert_non_null(say_ticket(&puppet, LONE_TICKET + 1));

    channel_read_remainder(&puppet.hearing.channel);
    assert_null(hearing_take(&puppet.hearing, LONE_TICKET + 2));
    assert_int_equal(puppet.hearing.synced, LONE_TICKET);
}

TEST(too_long_a_message_is_an_offence_before_its_body_comes)
{
    PUPPET(puppet);
    wire_put_number(&puppet.hearing.channel.input, REPORT_RECORDS, 1);
    wire_put_number(&puppet.hearing.channel.input, WORKER_MESSAGE_MAX + 1, 4);
    assert_non_null(hearing_take(&puppet.hearing, LONE_TICKET));
}

TEST(a_descriptor_from_a_worker_is_an_offence_and_is_not_kept)
{
    PUPPET(puppet);
    int ends[2];
    char byte;
    assert_int_equal(pipe2(ends, O_NONBLOCK | O_CLOEXEC), 0);
    assert_int_equal(socket_send_with(puppet.fd, SLICE("\0"), ends[1]), 1);
    close(ends[1]);

    channel_read_remainder(&puppet.hearing.channel);
    assert_int_equal(read(ends[0], &byte, 1), 0); /* so nobody has the other end */
    assert_non_null(hearing_take(&puppet.hearing, LONE_TICKET));
    close(ends[0]);
}

/* The keeper answers this one by repeating the sandbox, which is quicker than a leaf. */
static const char *claim_pause(struct puppet *puppet, enum alert_kind kind)
{
    SCOPED_BUFFER(body);
    incident_export(&(struct incident){kind, 1, .paused = true, .sandbox = LONE_SANDBOX}, &body);
    return puppet_say(puppet, REPORT_INCIDENT, buffer_slice(&body));
}

TEST(a_worker_cannot_pause_a_sandbox_unless_the_policy_says_so)
{
    PUPPET(puppet);
    assert_null(claim_pause(&puppet, ALERT_LIMIT));
    assert_false(resident_sandbox(LONE_SANDBOX)->paused);
    assert_int_equal(buffer_slice(&puppet.hearing.channel.output).data[0], TELL_SANDBOX);

    assert_null(claim_pause(&puppet, ALERT_METADATA));
    assert_true(resident_sandbox(LONE_SANDBOX)->paused);
    resident_set_paused(LONE_SANDBOX, false);
}

TEST(only_the_answers_that_a_worker_leaves_unread_count_against_it)
{
    PUPPET(puppet);
    struct channel *channel = &puppet.hearing.channel;
    size_t briefing = 2 * WORKER_UNREAD_MAX, backlog = 0;
    assert_null(claim_pause(&puppet, ALERT_LIMIT));
    size_t answer = channel_backlog(channel);
    for (size_t read = 0; read <= WORKER_UNREAD_MAX; read += answer) {
        buffer_consume(&channel->output, answer);
        assert_null(claim_pause(&puppet, ALERT_LIMIT));
    }

    buffer_reserve(&channel->output, briefing);
    buffer_commit(&channel->output, briefing);
    while (backlog < 2 * briefing && !claim_pause(&puppet, ALERT_LIMIT))
        backlog = channel_backlog(channel);
    assert_in_range(backlog - briefing, WORKER_UNREAD_MAX - answer, WORKER_UNREAD_MAX);
}

TEST(a_flood_of_requests_for_leaves_is_answered_a_few_in_a_turn)
{
    PUPPET(puppet);
    struct channel *channel = &puppet.hearing.channel;
    for (size_t i = 0; i < LEAVES_PER_TURN; i++) {
        wire_put_number(&channel->input, ASK_LEAF, 1);
        wire_put(&channel->input, SLICE("a.test"));
    }
    assert_null(say_ticket(&puppet, LONE_TICKET + 1));
    assert_int_equal(puppet.hearing.synced, LONE_TICKET);
    assert_true(timer_is_due(&puppet.hearing.next_turn) && !channel->readable.enabled);

    assert_null(hearing_take(&puppet.hearing, LONE_TICKET + 1));
    assert_int_equal(puppet.hearing.synced, LONE_TICKET + 1);
    assert_true(channel->readable.enabled);
}

TEST(a_server_takes_no_text_for_a_runs_summary)
{
    PUPPET(puppet);
    SCOPED_BUFFER(body);
    wire_put_number(&body, REASON_NOT_ALLOWED, 1);
    wire_put(&body, SLICE("a.test"));
    wire_put(&body, SLICE("eclusa policy allow a.test"));
    assert_null(puppet_say(&puppet, REPORT_REFUSAL, buffer_slice(&body)));

    const struct run_settings *run = TAKE(lone_keeper_open()->run);
    const char *offence = puppet_say(&puppet, REPORT_REFUSAL, buffer_slice(&body));
    lone_keeper_open()->run = run;
    assert_non_null(offence);
}

TEST(the_monitor_may_ask_one_empty_question_at_a_time)
{
    static const struct {
        const char *label;
        char bytes[10];
        uint8_t size;
        bool passes;
    } cases[] = {
        {"one", {MONITOR_QUESTION}, 5, true},
        {"two", {MONITOR_QUESTION, [5] = MONITOR_QUESTION}, 10, false},
        {"another type", {MONITOR_ANSWER}, 5, false},
        {"the promise of a body", {MONITOR_QUESTION, [4] = 1}, 5, false},
    };
    for (EACH(each, cases)) {
        PUPPET(puppet);
        bool asked = false;
        buffer_add_bytes(&puppet.hearing.channel.input, each->bytes, each->size);
        expect(each->label, hearing_take_question(&puppet.hearing.channel, &asked) == each->passes);
    }
}

TEST(a_slot_is_whole_though_a_worker_has_grown_the_memory_into_it)
{
    struct slots slots;
    struct error error;
    size_t size = 2 * (size_t)getpagesize();
    assert_true(slots_make(&slots, "test", size, 1, &error));
    assert_int_equal(write(slots.fd, "x", 1), 1);

    assert_true(slots_prepare(&slots, 0, &error));
    assert_int_equal(lseek(slots.fd, 0, SEEK_END), size);
    assert_int_equal(slots.memory[0] | slots.memory[size - 1], 0);
    close(slots.fd);
}

static void add_record(struct buffer *out, size_t path_size)
{
    SCOPED_BUFFER(path);
    add_repeated(&path, "/", path_size);
    json_line_begin(out, 0, 0, "http");
    json_line_text(out, "path", buffer_slice(&path));
    json_line_end(out);
}

/* Returns how many bytes were queued before the first loss. */
static size_t fill_queue(struct puppet *puppet, size_t path_size)
{
    SCOPED_BUFFER(record);
    add_record(&record, path_size);
    size_t sent = 0;
    for (uint64_t lost = auditor_losses(); auditor_losses() == lost && sent <= 2 * AUDIT_QUEUE_MAX;
         sent += buffer_length(&record))
        assert_null(puppet_say(puppet, REPORT_RECORDS, buffer_slice(&record)));
    return sent - buffer_length(&record);
}

/* The keeper does no work meanwhile, so nothing is written. This leaves it full, so comes last. */
TEST(records_that_cannot_be_written_take_bounded_room)
{
    PUPPET(puppet);
    size_t queued = fill_queue(&puppet, 50000);
    assert_in_range(queued, AUDIT_QUEUE_MAX - AUDIT_RESERVE - MIB, AUDIT_QUEUE_MAX - AUDIT_RESERVE);

    SCOPED_BUFFER(batch);
    add_record(&batch, 50000);
    add_record(&batch, 1);
    add_record(&batch, 50000);
    assert_null(puppet_say(&puppet, REPORT_RECORDS, buffer_slice(&batch)));
    assert_int_equal(auditor_losses(), 3);

    queued += fill_queue(&puppet, 1500);
    assert_in_range(queued, AUDIT_QUEUE_MAX - MIB, AUDIT_QUEUE_MAX);
    buffer_add_string(&batch, "{\"kind\":\"admin\"}\n");
    assert_non_null(puppet_say(&puppet, REPORT_RECORDS, buffer_slice(&batch)));
}

int run_hearing_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_worker_can_send_back_only_the_next_ticket_that_is_out),
        cmocka_unit_test(nothing_is_heard_of_a_worker_after_its_first_offence),
        cmocka_unit_test(too_long_a_message_is_an_offence_before_its_body_comes),
        cmocka_unit_test(a_descriptor_from_a_worker_is_an_offence_and_is_not_kept),
        cmocka_unit_test(a_worker_cannot_pause_a_sandbox_unless_the_policy_says_so),
        cmocka_unit_test(only_the_answers_that_a_worker_leaves_unread_count_against_it),
        cmocka_unit_test(a_flood_of_requests_for_leaves_is_answered_a_few_in_a_turn),
        cmocka_unit_test(a_server_takes_no_text_for_a_runs_summary),
        cmocka_unit_test(the_monitor_may_ask_one_empty_question_at_a_time),
        cmocka_unit_test(a_slot_is_whole_though_a_worker_has_grown_the_memory_into_it),
        cmocka_unit_test(records_that_cannot_be_written_take_bounded_room),
    };
    return cmocka_run_group_tests_name("hearing", tests, NULL, NULL);
}
