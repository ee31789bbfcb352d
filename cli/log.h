/* The commands under `eclusa log`, and what they share. */
#pragma once

#include "cli/command.h"
#include "cli/record.h"
#include "common/table.h"

#define SUMMARY_HOSTS_MAX 10000

extern const struct command log_verify_command, log_policy_command;

extern struct strings log_paths;
extern bool log_wants_json;

// clang-format off
#define LOG_FILE_OPTION \
    {"file", "FILE|-", "another log than the home's, or stdin", take_strings, &log_paths, \
     .repeats = true}
// clang-format on

/* The files that were named, or else the home's log. */
struct log_reader log_open(const struct home *home, bool follows);
MUST_USE bool log_check_is_file(const struct home *home, struct error *error);

/* log_print.c: whatever a record holds, these print one line of text. */

void record_print(const json_t *record);
void record_print_json(const json_t *record, struct slice line);

/* log_summary.c: traffic by host. All zeroes is an empty one. */

struct host_summary {
    struct table hosts;
};

void host_summary_add(struct host_summary *summary, const json_t *record);
void host_summary_print(const struct host_summary *summary);
void host_summary_free(struct host_summary *summary);
