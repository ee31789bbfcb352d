/* eclusa policy */
#include "cli/policy.h"

#include "policy/preset.h"

#include <stdio.h>

const char *policy_given, *profile_given;

struct policy *load_policy(const char *source, const char *supplement, uint32_t *profile,
                           struct error *error)
{
    const char *name = profile_given ? profile_given : DEFAULT_PROFILE_NAME;
    SCOPED_BUFFER(image);
    CLEANUP(policy_release_at)
    struct policy *policy =
        policy_compile(source, supplement, &image, error) ? policy_adopt(&image) : NULL;
    if (!policy || policy_find_profile(policy, slice_of(name), profile))
        return TAKE(policy);
    error_set(error, "%s has no profile \"%s\"", source, name);
    return NULL;
}

void print_verdict(enum verdict verdict)
{
    static const enum colour colours[] = {
        [VERDICT_ALLOW] = GREEN,
        [VERDICT_ASK] = YELLOW,
        [VERDICT_DENY] = RED,
    };
    print_coloured(colours[verdict], verdict_name(verdict));
}

void skip_network_word(struct invocation *invocation)
{
    if (invocation->operand_count && strcmp(invocation->operands[0], "network") == 0) {
        invocation->operands++;
        invocation->operand_count--;
    }
}

static void print_presets(void)
{
    printf("\nPresets, for --policy and for \"include\":\n");
    for (size_t i = 0; i < preset_count; i++) {
        struct slice summary = slice_first(presets[i].text, slice_find(presets[i].text, '\n'));
        slice_skip(&summary, SLICE("# "));
        printf("  %-15s %.*s\n", presets[i].name, SLICE_ARGS(summary));
    }
}

const struct command policy_command = {
    .name = "policy",
    .summary = "Read, edit and review a policy, with no server and no network",
    .subcommands =
        (const struct command *const[]){
            &policy_init_command, &policy_ls_command, &policy_allow_command, &policy_deny_command,
            &policy_include_command, &policy_rm_command, &policy_reset_command,
            &policy_check_command, &policy_diff_command, &policy_lint_command, &policy_test_command,
            &policy_learn_command, &policy_import_command, NULL},
    .description =
        "An edit keeps the file's comments and layout, and is put in force in the running\n"
        "instances, unless they would take other changes with it.",
    .print_more_help = print_presets,
    .example = "eclusa policy allow sentry.io --reason \"error reports\"\n"
               "eclusa policy check https://sentry.io/api/",
};
