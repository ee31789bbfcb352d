/* The commands under `eclusa policy`. */
#pragma once

#include "cli/command.h"
#include "policy/decide.h"

extern const struct command policy_init_command, policy_ls_command, policy_allow_command,
    policy_deny_command, policy_include_command, policy_rm_command, policy_reset_command,
    policy_check_command, policy_test_command, policy_diff_command, policy_lint_command,
    policy_import_command, policy_learn_command;

/* The two options that most of them take. */
extern const char *policy_given, *profile_given;

// clang-format off
#define POLICY_OPTION(help) {"policy", "FILE", help, take_string, &policy_given}
#define PROFILE_OPTION(help) {"profile", "NAME", help, take_string, &profile_given}
#define AT_OPTION(time) \
    {"at", "TIME", "suppose that it is this date or time, in UTC", take_time, time}
// clang-format on

/* Loads a policy, and finds in it the profile that was given, or the default one. */
MUST_USE struct policy *load_policy(const char *source, const char *supplement, uint32_t *profile,
                                    struct error *error);

/* An array of the rules that hold in a profile, or of all if that is NULL. */
json_t *describe_rules(const struct policy *policy, const uint32_t *profile);
void print_rule(const json_t *rule); /* one of those */

/* Prints the word, with no line ending. */
void print_verdict(enum verdict verdict);

/*
 * `eclusa policy allow HOST`, for a command that has no operands, except that it makes no profile.
 * Once in a process.
 */
enum status policy_allow_host(struct invocation *invocation, const char *host);

/* Drops the word "network", which Docker Sandboxes' users put before a host. */
void skip_network_word(struct invocation *invocation);
