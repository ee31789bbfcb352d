/* usage: run [PATTERN], where "*" and "?" in PATTERN choose tests by name. */
#include "tests/unit/unit.h"

int main(int count, char **arguments)
{
    static int (*const subjects[])(void) = {
        run_buffer_tests,      run_table_tests,    run_text_tests,      run_clock_tests,
        run_host_tests,        run_pattern_tests,  run_path_tests,      run_address_class_tests,
        run_decision_tests,    run_head_tests,     run_chunked_tests,   run_hello_tests,
        run_leaf_tests,        run_limits_tests,   run_account_tests,   run_socks_tests,
        run_dns_message_tests, run_stand_in_tests, run_lookalike_tests, run_diff_tests,
        run_mask_tests,        run_replay_tests,   run_petition_tests,  run_alerts_tests,
        run_audit_log_tests,   run_confine_tests,  run_locked_tests,    run_injection_tests,
        run_hearing_tests,     run_geo_tests,
    };
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);

    int failures = 0;
    for (size_t i = 0; i < COUNT_OF(subjects); i++)
        failures += subjects[i]();
    return failures != 0;
}
