/* What the keeper takes from a worker for the audit log. */
#include "proxy/keeper/audit_log.h"

#include "proxy/keeper/record_check.h"
#include "tests/unit/unit.h"

#define START "{\"time\":\"2027-03-31T09:30:00.120Z\",\"id\":\"00\""
#define HTTP START ",\"kind\":\"http\""
#define RECORD HTTP ",\"path\":\"/caf\xc3\xa9\"}"

TEST(only_whole_lines_of_plain_text_are_queued)
{
    static const struct {
        const char *label, *text;
        bool is_taken;
    } batches[] = {
        {"one", RECORD "\n", true},
        {"two", RECORD "\n" RECORD "\n", true},
        {"none", "", false},
        {"no ending", RECORD "\n" RECORD, false},
        {"an empty line", RECORD "\n\n", false},
        {"a carriage return", RECORD "\r\n", false},
        {"a control between two", RECORD "\x1b" RECORD "\n", false},
        {"a control within", RECORD "\n" HTTP ",\"path\":\"\x1b\"}\n", false},
        {"a mark of the chain's", RECORD "\n{\"begins\":\"file\",\"time\":1}\n", false},
        {"left open", HTTP "\n", false},
    };
    for (EACH(batch, batches)) {
        CLEANUP(audit_log_close) struct audit_log log = {0};
        expect(batch->label, audit_log_add(&log, slice_of(batch->text)) == batch->is_taken);
        expect_text(batch->label, buffer_slice(&log.pending), batch->is_taken ? batch->text : "");
    }
}

static bool takes(struct slice records)
{
    CLEANUP(audit_log_close) struct audit_log log = {0};
    return audit_log_add(&log, records);
}

TEST(a_worker_cannot_forge_a_change_or_a_field_of_the_chain)
{
    static const char *const forgeries[] = {
        START ",\"kind\":\"admin\"}\n",
        START ",\"kind\":\"\\u0061dmin\"}\n",
        START "}\n",
        HTTP ",\"kind\":\"admin\"}\n",
        HTTP ",\"actor\":\"root\"}\n",
        HTTP ",\"action\":\"log_rotate\",\"dropped_through\":9}\n",
        HTTP ",\"seq\":1}\n",
        HTTP ",\"chain\":\"00\"}\n",
        HTTP ",\"keyless\":true}\n",
        HTTP ",\"host\":\"a.test\",\"host\":\"b.test\"}\n",
    };
    for (EACH(forgery, forgeries))
        expect(*forgery, !takes(slice_of(*forgery)));
}

TEST(a_worker_cannot_write_a_line_that_a_reader_would_skip)
{
    static const struct {
        const char *field;
        bool is_taken;
    } fields[] = {
        {"\"path\":\"\\\"\\\\\\u0000\\u202e\"", true},
        {"\"path\":\"\\\"", false},
        {"\"path\":\"\\x41\"", false},
        {"\"path\":\"\\u41\"", false},
        {"\"path\":\"\\ud800\"", false},
        {"\"path\":\"\xff\"", false},
        {"\"path\":\"\xc2\x9b\"", false},
        {"\"path\":[]", false},
        {"\"port\":0", true},
        {"\"port\":9223372036854775807", true},
        {"\"port\":9223372036854775808", false},
        {"\"port\":01", false},
        {"\"port\":-1", false},
        {"\"port\":", false},
    };
    for (EACH(each, fields)) {
        CLEANUP(string_free) char *line = string_format(HTTP ",%s}\n", each->field);
        expect(line, takes(slice_of(line)) == each->is_taken);
    }
    for (size_t over = 0; over <= 1; over++) {
        SCOPED_BUFFER(line);
        buffer_add_string(&line, HTTP ",\"path\":\"");
        add_repeated(&line, "a", RECORD_SIZE_MAX - buffer_length(&line) - strlen("\"}\n") + over);
        buffer_add_string(&line, "\"}\n");
        assert_int_equal(takes(buffer_slice(&line)), !over);
    }
}

TEST(each_actor_has_its_own_name_or_else_its_number)
{
    assert_string_equal(audit_actor_name(0), "root");
    assert_string_equal(audit_actor_name(4000000123), "uid 4000000123");
    assert_string_equal(audit_actor_name(0), "root");
}

int run_audit_log_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_whole_lines_of_plain_text_are_queued),
        cmocka_unit_test(a_worker_cannot_forge_a_change_or_a_field_of_the_chain),
        cmocka_unit_test(a_worker_cannot_write_a_line_that_a_reader_would_skip),
        cmocka_unit_test(each_actor_has_its_own_name_or_else_its_number),
    };
    return cmocka_run_group_tests_name("audit log", tests, NULL, NULL);
}
