/* What the keeper takes from a worker for the audit log. */
#include "proxy/keeper/audit_log.h"

#include "tests/unit/unit.h"

#define RECORD "{\"time\":\"2027-03-31T09:30:00.120Z\",\"path\":\"/caf\xc3\xa9\"}"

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
        {"a control within", RECORD "\n{\"time\":\"\x1b\"}\n", false},
        {"a mark of the chain's", RECORD "\n{\"begins\":\"file\",\"time\":1}\n", false},
        {"left open", "{\"time\":1\n", false},
    };
    for (EACH(batch, batches)) {
        CLEANUP(audit_log_close) struct audit_log log = {0};
        expect(batch->label, audit_log_add(&log, slice_of(batch->text)) == batch->is_taken);
        expect_text(batch->label, buffer_slice(&log.pending), batch->is_taken ? batch->text : "");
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
        cmocka_unit_test(each_actor_has_its_own_name_or_else_its_number),
    };
    return cmocka_run_group_tests_name("audit log", tests, NULL, NULL);
}
