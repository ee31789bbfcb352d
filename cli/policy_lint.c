/* eclusa policy lint */
#include "cli/git_source.h"
#include "cli/policy.h"
#include "cli/sarif.h"
#include "common/clock.h"
#include "policy/review/lint.h"
#include "secrets/service.h"

#include <stdio.h>

enum format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_SARIF
};

static struct choice format = {(const char *const[]){"text", "json", "sarif", NULL}};
static struct choice fail_on = {(const char *const[]){"note", "warning", "error", "never", NULL},
                                LEVEL_WARNING};
static struct strings logs;
static struct lint_options options;
static bool wants_json, wants_sarif;

static const char *service_name_at(const struct host *host)
{
    const struct service *service = service_at(host);
    return service ? service->name : NULL;
}

static enum level level_of(const json_t *finding)
{
    enum level level = LEVEL_NOTE;
    while (level < LEVEL_ERROR && strcmp(level_name(level), json_text(finding, "level")) != 0)
        level++;
    return level;
}

static void print_finding(const json_t *finding)
{
    static const enum colour colours[] = {
        [LEVEL_NOTE] = PLAIN, [LEVEL_WARNING] = YELLOW, [LEVEL_ERROR] = RED};
    const char *rule = json_text(finding, "rule");
    CLEANUP(string_free)
    char *place = string_format("%s:%lld", json_text(finding, "file"), json_count(finding, "line"));
    bool is_named = !slice_ends_with(slice_of(place), slice_of(rule));
    printf("%s:%lld: ", place, json_count(finding, "column"));
    print_coloured(colours[level_of(finding)], json_text(finding, "level"));
    print_line(": %s%s%s [%s]", is_named ? rule : "", is_named ? ": " : "",
               json_text(finding, "message"), json_text(finding, "code"));
}

static void print_counts(const size_t counts[LEVEL_ERROR + 1], const char *source)
{
    SCOPED_BUFFER(text);
    for (int level = LEVEL_ERROR; level >= LEVEL_NOTE; level--)
        if (counts[level])
            buffer_printf(&text, "%s%zu %s%s", buffer_length(&text) ? ", " : "", counts[level],
                          level_name(level), counts[level] > 1 ? "s" : "");
    report("%s: %s", source, buffer_length(&text) ? buffer_string(&text) : "no findings");
}

static enum status lint(struct invocation *invocation)
{
    struct error *error = &invocation->error;
    if (invocation->operand_count && policy_given) {
        error_set(error, "name the policy once, with --policy or without");
        return STATUS_FAILED;
    }
    CLEANUP(string_free)
    char *source = invocation->operand_count ? string_format("%s", invocation->operands[0])
                                             : home_policy_source(&invocation->home, policy_given);
    CLEANUP(policy_release_at)
    struct policy *policy =
        names_git_revision(source) ? load_git_revision(source, error) : policy_load(source, error);
    options.now = options.now ? options.now : clock_wall();
    options.logs = logs.items;
    options.log_count = logs.count;
    options.service_at = service_name_at;
    uint64_t unreadable = 0;
    CLEANUP(json_decref_at)
    json_t *found = policy ? lint_policy(policy, &options, &unreadable, error) : NULL;
    if (!found)
        return STATUS_FAILED;
    if (unreadable)
        report("warning: %llu of the log's lines cannot be read as records, so a rule that is "
               "called unused may have been used",
               (unsigned long long)unreadable);

    enum format form = wants_sarif ? FORMAT_SARIF : wants_json ? FORMAT_JSON : format.chosen;
    size_t i, counts[LEVEL_ERROR + 1] = {0}, offences = 0;
    const json_t *finding;
    json_array_foreach(json_object_get(found, "findings"), i, finding) {
        counts[level_of(finding)]++;
        offences += level_of(finding) >= fail_on.chosen;
        if (form == FORMAT_TEXT)
            print_finding(finding);
    }
    json_set_text(found, "policy", slice_of(source));
    CLEANUP(json_decref_at) json_t *sarif = form == FORMAT_SARIF ? sarif_of(found, source) : NULL;
    if (form != FORMAT_TEXT)
        print_json(sarif ? sarif : found);
    fflush(stdout);
    if (!json_is_true(json_object_get(found, "complete"))) {
        error_set(error, "%s is too complex to settle, so there may be more findings", source);
        return STATUS_FAILED;
    }
    if (form == FORMAT_TEXT)
        print_counts(counts, source);
    return offences ? STATUS_NO : STATUS_YES;
}

const struct command policy_lint_command = {
    .name = "lint",
    .summary = "Find risks, and rules that are shadowed, expired or unused",
    .operands = "[POLICY]",
    .operands_max = 1,
    .description =
        "POLICY is a file, a preset, or git's REV:PATH. Exits with 1 if there is a warning\n"
        "or an error.",
    .example = "eclusa policy lint egress.yaml --strict\n"
               "eclusa policy lint --audit audit.jsonl --format sarif > egress.sarif",
    .options =
        (struct option[]){
            POLICY_OPTION("the same as POLICY (default: what `serve` would use)"),
            {"strict", NULL, "demand a reason and an owner of every rule", take_flag,
             &options.strict},
            {"audit", "FILE", "find the rules that nothing in this log used", take_strings, &logs,
             .repeats = true},
            {"format", "FORMAT", "text, json or sarif", take_choice, &format},
            JSON_OPTION(&wants_json),
            {"sarif", NULL, NULL, take_flag, &wants_sarif},
            {"fail-on", "LEVEL", "exit with 1 on: note, warning, error or never", take_choice,
             &fail_on},
            AT_OPTION(&options.now),
            {0},
        },
    .as_root = POLICY_AS_ROOT,
    .run = lint,
};
