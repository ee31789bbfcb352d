/* eclusa policy allow, deny, include and rm */
#include "cli/policy_file.h"
#include "common/file.h"
#include "common/pattern.h"
#include "policy/preset.h"

#include <limits.h>

#define EVERY_SECTION UINT_MAX

static const char *const sections[] = {"include", "allow", "ask", "deny", NULL};

static struct choice from = {sections, EVERY_SECTION};
static struct strings hosts, methods, paths, addresses;
static const char *secret, *reason, *owner, *rule_name;
static int64_t lifetime;
static bool tunnel, ignored, keeps_profiles;

/* "A,B" is two values, as Docker Sandboxes has it. The command line's word is cut in place. */
static bool take_list(const char *value, void *target, struct error *error)
{
    char *rest = (char *)value;
    for (char *item; (item = strsep(&rest, ","));)
        if (!take_strings(item + strspn(item, " "), target, error))
            return false;
    return true;
}

static bool take_hosts(struct invocation *invocation)
{
    skip_network_word(invocation);
    for (size_t i = 0; i < invocation->operand_count; i++)
        if (!take_list(invocation->operands[i], &hosts, &invocation->error))
            return false;
    return hosts.count || fail(&invocation->error, "HOST is missing");
}

static void describe_rule(struct item *item)
{
    if (methods.count == 1 && slice_is_nocase(slice_of(methods.items[0]), "ANY"))
        methods.count = 0;
    if (hosts.count == 1 && !(methods.count || paths.count || addresses.count || secret || reason ||
                              owner || rule_name || lifetime || tunnel)) {
        item_set_value(item, hosts.items[0]);
        return;
    }
    item_add_text(item, "name", rule_name);
    item_add_list(item, "hosts", hosts.items, hosts.count);
    item_add_list(item, "methods", methods.items, methods.count);
    item_add_list(item, "paths", paths.items, paths.count);
    item_add_list(item, "addresses", addresses.items, addresses.count);
    item_add_text(item, "tunnel", tunnel ? "true" : NULL);
    item_add_text(item, "secret", secret);
    item_add_text(item, "reason", reason);
    item_add_text(item, "owner", owner);
    if (lifetime) {
        SCOPED_BUFFER(time);
        clock_format(&time, clock_wall() + lifetime);
        item_add_text(item, "expires", buffer_string(&time));
    }
}

/* On its own first, so that a mistake in it is not blamed on a line that the file does not have. */
static bool check_item(const char *path, const char *section, const struct item *item,
                       struct error *error)
{
    SCOPED_BUFFER(text);
    buffer_printf(&text, "%s: [", section);
    item_format(item, &text);
    buffer_add_char(&text, ']');
    CLEANUP(policy_release_at)
    struct policy *alone = policy_load_text(path, buffer_slice(&text), error);
    if (alone)
        return true;

    struct error located = *error;
    struct slice message = slice_of(located.message), place;
    if (slice_skip(&message, slice_of(path)) && slice_skip(&message, SLICE(":1:")) &&
        slice_cut(message, ' ', &place, &message))
        error_set(error, "%s", message.data);
    return false;
}

/* An allow that changes nothing would otherwise look as if it had worked. */
static void warn_if_outranked(const struct policy *policy, const char *host)
{
    static const struct machine unknown;
    struct question question = {.now = clock_wall(), .machine = &unknown, .scheme = SCHEME_TCP};
    struct slice text = slice_of(host);
    struct decision decision;
    struct error error;
    if (!host_strip_url(&text, &error) ||
        !authority_parse_or(text, scheme_port(SCHEME_HTTPS), &question.to, &error) ||
        (profile_given && !policy_find_profile(policy, slice_of(profile_given), &question.profile)))
        return;
    policy_decide(policy, &question, NULL, &decision);
    if (decision.reason == REASON_DENIED_BY_RULE)
        report("warning: rule %.*s denies %s, and a deny always wins",
               SLICE_ARGS(policy_text(policy, decision.rule->name)), host);
}

static bool is_profile_new(const struct policy_file *file)
{
    struct error error;
    uint32_t profile;
    CLEANUP(policy_release_at)
    struct policy *old = policy_load_text(file->path, buffer_slice(&file->edit.text), &error);
    return old && !policy_find_profile(old, slice_of(profile_given), &profile);
}

static enum status add(struct invocation *invocation, struct policy_file *file, const char *section,
                       const struct item *item)
{
    bool added;
    SCOPED_BUFFER(text);
    item_format(item, &text);
    if (profile_given && is_profile_new(file)) {
        if (keeps_profiles) {
            error_set(&invocation->error,
                      "%s has no profile %s, and making it would open all the common rules to its "
                      "sandboxes; write it there first",
                      file->path, profile_given);
            return STATUS_FAILED;
        }
        report("the profile %s is new", profile_given); /* or misspelt */
    }
    if (!check_item(file->path, section, item, &invocation->error) ||
        !edit_add(&file->edit, section, item, &added, &invocation->error) ||
        !policy_file_save(file, &invocation->error))
        return STATUS_FAILED;
    report("%s %s \"%s\" in %s", buffer_string(&text), added ? "is added to" : "was already under",
           section, file->path);

    CLEANUP(string_free) char *action = string_format("policy_%s", section);
    return policy_file_announce(file, invocation, action);
}

static enum status add_rule(struct invocation *invocation, enum verdict kind)
{
    CLEANUP(policy_file_close) struct policy_file file;
    CLEANUP(item_free) struct item item = {0};
    if (!policy_file_open(&file, &invocation->home, &invocation->error) || !take_hosts(invocation))
        return STATUS_FAILED;
    describe_rule(&item);
    enum status status = add(invocation, &file, verdict_name(kind), &item);
    for (size_t i = 0; kind == VERDICT_ALLOW && file.policy && i < hosts.count; i++)
        warn_if_outranked(file.policy, hosts.items[i]);
    return status;
}

static enum status allow(struct invocation *invocation)
{
    return add_rule(invocation, VERDICT_ALLOW);
}

enum status policy_allow_host(struct invocation *invocation, const char *host)
{
    keeps_profiles = true;
    return take_strings(host, &hosts, &invocation->error) ? allow(invocation) : STATUS_FAILED;
}

static enum status deny(struct invocation *invocation)
{
    return add_rule(invocation, VERDICT_DENY);
}

/* A policy names a file from its own directory, and a command line from the working one. */
static char *path_from_policy(const struct policy_file *file, const char *typed)
{
    CLEANUP(string_free) char *directory = path_parent(file->path);
    while (strncmp(typed, "./", 2) == 0)
        typed += 2;
    char *path = path_absolute(typed);
    struct slice below = slice_of(path);
    if (slice_skip(&below, slice_of(directory)) && slice_skip(&below, SLICE("/")) &&
        include_is_file(below))
        memmove(path, below.data, below.length + 1);
    return path;
}

static enum status include(struct invocation *invocation)
{
    CLEANUP(policy_file_close) struct policy_file file;
    if (!policy_file_open(&file, &invocation->home, &invocation->error))
        return STATUS_FAILED;

    const char *typed = invocation->operands[0];
    const struct preset *preset = preset_newest(slice_of(typed));
    CLEANUP(string_free)
    char *path = include_is_file(slice_of(typed)) ? path_from_policy(&file, typed) : NULL;
    CLEANUP(item_free) struct item item = {0};
    item_set_value(&item, preset ? preset->name : path ? path : typed);
    return add(invocation, &file, "include", &item);
}

/* Undoing an allow must not also lift a deny, so a word that stands under both needs --from. */
static bool remove_word(struct policy_file *file, const char *word, struct buffer *report_lines,
                        struct error *error)
{
    CLEANUP(string_free) char *path = path_from_policy(file, word);
    const char *first = NULL;
    for (size_t i = 0; sections[i]; i++) {
        bool removed = false;
        if (from.chosen != EVERY_SECTION && from.chosen != i)
            continue;
        if (!edit_remove(&file->edit, sections[i], slice_of(word), &removed, error) ||
            (i == 0 && !removed &&
             !edit_remove(&file->edit, sections[i], slice_of(path), &removed, error)))
            return false;
        if (removed && first)
            return fail(error, "%s stands under both \"%s\" and \"%s\"; choose one with --from",
                        word, first, sections[i]);
        if (removed) {
            first = sections[i];
            buffer_printf(report_lines, "%s from \"%s\"\n", word, first);
        }
    }
    return first || fail(error,
                         "%s has no such rule, host or include as \"%s\"; for a profile's, give "
                         "--profile, and to close what an include allows, use `eclusa policy deny`",
                         file->path, word);
}

static enum status rm(struct invocation *invocation)
{
    CLEANUP(policy_file_close) struct policy_file file;
    SCOPED_BUFFER(removed);
    if (!policy_file_open(&file, &invocation->home, &invocation->error) || !take_hosts(invocation))
        return STATUS_FAILED;
    for (size_t i = 0; i < hosts.count; i++)
        if (!remove_word(&file, hosts.items[i], &removed, &invocation->error))
            return STATUS_FAILED;
    if (!policy_file_save(&file, &invocation->error))
        return STATUS_FAILED;

    for (struct slice rest = buffer_slice(&removed), line; slice_cut(rest, '\n', &line, &rest);)
        report("removed %.*s in %s", SLICE_ARGS(line), file.path);
    return policy_file_announce(&file, invocation, "policy_rm");
}

// clang-format off
#define WHERE_OPTIONS \
    FILE_OPTION, PROFILE_OPTION("edit this profile's own lists"), \
    {"global", NULL, NULL, take_flag, &ignored, .letter = 'g'}
#define RULE_OPTIONS \
    {"method", "METHOD", "only this method", take_list, &methods, .repeats = true}, \
    {"path", "PATTERN", "only paths like this", take_strings, &paths, .repeats = true}, \
    {"address", "CIDR", "only if the host resolves in here", take_list, &addresses, \
     .repeats = true}, \
    {"for", "TIME", "let the rule expire after this long", take_duration, &lifetime}, \
    {"reason", "TEXT", "why, for whoever reviews it", take_string, &reason}, \
    {"owner", "TEXT", "who answers for it", take_string, &owner}, \
    {"name", "NAME", "what records and refusals call it", take_string, &rule_name}
// clang-format on

const struct command policy_allow_command = {
    .name = "allow",
    .summary = "Add a rule that allows hosts",
    .operands = "HOST...",
    .operands_min = 1,
    .operands_max = SIZE_MAX,
    .example =
        "eclusa policy allow sentry.io --reason \"error reports\"\n"
        "eclusa policy allow api.acme.example --method GET --path '/v1/**' --secret acme --for 1h",
    .options =
        (struct option[]){
            RULE_OPTIONS,
            {"secret", "NAME", "add this secret to the requests", take_string, &secret},
            {"tunnel", NULL, "pass the bytes unread, as ssh needs", take_flag, &tunnel},
            WHERE_OPTIONS,
            {0}},
    .as_root = POLICY_AS_ROOT,
    .run = allow,
};

const struct command policy_deny_command = {
    .name = "deny",
    .summary = "Add a rule that denies hosts, whatever else allows them",
    .operands = "HOST...",
    .operands_min = 1,
    .operands_max = SIZE_MAX,
    .example = "eclusa policy deny api.github.com --method DELETE",
    .options = (struct option[]){RULE_OPTIONS, WHERE_OPTIONS, {0}},
    .as_root = POLICY_AS_ROOT,
    .run = deny,
};

const struct command policy_include_command = {
    .name = "include",
    .summary = "Add a preset, or another file",
    .operands = "PRESET|FILE",
    .operands_min = 1,
    .operands_max = 1,
    .example = "eclusa policy include github-write",
    .options = (struct option[]){WHERE_OPTIONS, {0}},
    .as_root = POLICY_AS_ROOT,
    .run = include,
};

const struct command policy_rm_command = {
    .name = "rm",
    .summary = "Remove hosts from their rules, rules by name, or includes",
    .operands = "HOST|NAME|INCLUDE...",
    .operands_max = SIZE_MAX,
    .description =
        "A host is removed from every rule that names it as written. Others may still allow it.",
    .example = "eclusa policy rm sentry.io",
    .options = (struct option[]){{"from", "LIST", "only from allow, ask, deny or include",
                                  take_choice, &from},
                                 {"resource", "HOST", NULL, take_list, &hosts, .repeats = true},
                                 WHERE_OPTIONS,
                                 {0}},
    .as_root = POLICY_AS_ROOT,
    .run = rm,
};
