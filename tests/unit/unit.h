/* What the unit tests share. Each file covers one subject, and uses no network. */
#pragma once

#include "common/head.h"
#include "common/host.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* In `for (EACH(row, table))`, `row` points to each element in turn. */
#define EACH(row, table)                     \
    __typeof__ (&(table)[0])(row) = (table); \
    (row) < (table) + COUNT_OF(table);       \
    (row)++

/* As cmocka's assertions, but a failure names the row of the table. */
#define expect(label, condition) expect_at(label, condition, #condition, __FILE__, __LINE__)
#define expect_text(label, got, wanted) expect_text_at(label, got, wanted, __FILE__, __LINE__)

void expect_at(const char *label, bool holds, const char *condition, const char *file, int line);
void expect_text_at(const char *label, struct slice got, const char *wanted, const char *file,
                    int line);

/* Each fails the test unless the text is valid. */
struct address an_address(const char *text);
struct range a_range(const char *text);
struct host a_host(const char *text);
struct head *a_request(const char *request); /* "METHOD URL", perhaps with header lines after it */

void add_repeated(struct buffer *out, const char *text, size_t times);

/* A number below `bound`, from a sequence that is the same on every run. */
size_t draw(uint64_t *seed, size_t bound);

/* Each returns how many of its tests failed. */
int run_account_tests(void);
int run_address_class_tests(void);
int run_alerts_tests(void);
int run_audit_log_tests(void);
int run_buffer_tests(void);
int run_chunked_tests(void);
int run_clock_tests(void);
int run_confine_tests(void);
int run_decision_tests(void);
int run_diff_tests(void);
int run_dns_message_tests(void);
int run_geo_tests(void);
int run_head_tests(void);
int run_hearing_tests(void);
int run_hello_tests(void);
int run_host_tests(void);
int run_injection_tests(void);
int run_leaf_tests(void);
int run_limits_tests(void);
int run_locked_tests(void);
int run_lookalike_tests(void);
int run_mask_tests(void);
int run_path_tests(void);
int run_pattern_tests(void);
int run_petition_tests(void);
int run_replay_tests(void);
int run_socks_tests(void);
int run_stand_in_tests(void);
int run_table_tests(void);
int run_text_tests(void);
