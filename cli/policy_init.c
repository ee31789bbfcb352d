/* eclusa policy init and reset */
#include "cli/policy_file.h"
#include "common/file.h"
#include "policy/preset.h"

static bool ignored;

static const struct preset *choose_preset(const struct invocation *invocation, struct error *error)
{
    static const char *const other_names[][2] = {{"allow-all", "open"},
                                                 {"deny-all", "locked-down"}};
    const char *name = invocation->operand_count ? invocation->operands[0] : "balanced";
    for (size_t i = 0; i < COUNT_OF(other_names); i++)
        if (strcmp(name, other_names[i][0]) == 0)
            name = other_names[i][1];
    const struct preset *preset = preset_newest(slice_of(name));
    if (!preset)
        preset_explain_unknown(slice_of(name), error);
    return preset;
}

/* Under the first free name of FILE.old, FILE.old2, and so on. */
static bool keep_copy(const struct policy_file *file, struct error *error)
{
    CLEANUP(string_free) char *copy = string_format("%s.old", file->path);
    for (unsigned number = 2; file_exists(copy); number++) {
        string_free(&copy);
        copy = string_format("%s.old%u", file->path, number);
    }
    if (!file_replace(copy, buffer_slice(&file->edit.text), 0600, error))
        return false;
    report("the old policy is kept as %s", copy);
    return true;
}

static enum status start_over(struct invocation *invocation, bool may_replace)
{
    struct error *error = &invocation->error;
    const struct preset *preset = choose_preset(invocation, error);
    if (!preset)
        return STATUS_FAILED;
    CLEANUP(policy_file_close) struct policy_file file;
    if (!policy_file_open(&file, &invocation->home, error))
        return STATUS_FAILED;
    if (file.existed && !may_replace) {
        error_set(error, "%s exists already; `eclusa policy reset` starts it again", file.path);
        return STATUS_FAILED;
    }
    if (file.existed && !keep_copy(&file, error))
        return STATUS_FAILED;

    policy_file_start_over(&file, preset->name);
    if (!policy_file_save(&file, error))
        return STATUS_FAILED;
    report("wrote %s, which includes %s", file.path, preset->name);
    return policy_file_announce(&file, invocation, may_replace ? "policy_reset" : "policy_init");
}

static enum status init(struct invocation *invocation)
{
    return start_over(invocation, false);
}

static enum status reset(struct invocation *invocation)
{
    return start_over(invocation, true);
}

const struct command policy_init_command = {
    .name = "init",
    .summary = "Start a policy file from a preset (default: balanced)",
    .operands = "[PRESET]",
    .operands_max = 1,
    .example = "eclusa policy init locked-down --policy egress.yaml",
    .options = (struct option[]){FILE_OPTION, {0}},
    .as_root = POLICY_AS_ROOT,
    .run = init,
};

const struct command policy_reset_command = {
    .name = "reset",
    .summary = "Start the policy file again from a preset, keeping a copy of the old one",
    .operands = "[PRESET]",
    .operands_max = 1,
    .example = "eclusa policy reset",
    .options = (struct option[]){FILE_OPTION, {"force", NULL, NULL, take_flag, &ignored}, {0}},
    .as_root = POLICY_AS_ROOT,
    .run = reset,
};
