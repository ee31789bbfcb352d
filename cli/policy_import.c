/* eclusa policy import */
#include "cli/policy.h"
#include "common/file.h"
#include "policy/import/import.h"
#include "secrets/service.h"

#include <stdio.h>
#include <unistd.h>

static const char *format_given;
static bool wants_json;

static const char *service_of_variable(struct slice variable)
{
    for (size_t i = 0; i < service_count; i++)
        if (slice_lists(slice_of(services[i].variables), ',', variable))
            return services[i].name;
    return NULL;
}

static json_t *describe(struct import *import)
{
    json_t *omissions = allocated(json_array()), *commands = allocated(json_array());
    BUFFER_FOREACH(const struct omission, omission, &import->omissions) {
        json_array_append_new(omissions,
                              json_pack("{sisiss}", "line", (int)omission->line, "column",
                                        (int)omission->column, "message", omission->message));
    }
    BUFFER_FOREACH(const char *, command, &import->commands)
        json_array_append_new(commands, json_string(*command));
    return allocated(json_pack("{ss ss so so ss?}", "format", import->format, "policy",
                               buffer_string(&import->policy), "omissions", omissions, "commands",
                               commands, "warning", import->warning));
}

static void report_what_remains(const char *file, const struct import *import)
{
    BUFFER_FOREACH(const struct omission, omission, &import->omissions) {
        report("%s:%u:%u: %s", file, omission->line, omission->column, omission->message);
    }
    BUFFER_FOREACH(const char *, command, &import->commands)
        report("the policy needs a secret: %s", *command);
    if (import->warning)
        report("warning: %s", import->warning);
}

static enum status run_import(struct invocation *invocation)
{
    struct error *error = &invocation->error;
    const char *path = invocation->operands[0];
    bool from_stdin = strcmp(path, "-") == 0;
    SECRET_BUFFER(bytes);
    if (!(from_stdin ? file_read_descriptor(STDIN_FILENO, "stdin", IMPORT_SIZE_MAX, &bytes, error)
                     : file_read(path, IMPORT_SIZE_MAX, &bytes, error)))
        return STATUS_FAILED;

    struct import_request request = {
        .file = from_stdin ? "stdin" : path,
        .bytes = buffer_slice(&bytes),
        .format = format_given,
        .service_of_variable = service_of_variable,
    };
    CLEANUP(import_free) struct import import = {0};
    if (!import_convert(&request, &import, error))
        return STATUS_FAILED;

    if (wants_json) {
        CLEANUP(json_decref_at) json_t *answer = describe(&import);
        print_json(answer);
    } else {
        fputs(buffer_string(&import.policy), stdout);
    }
    report_what_remains(request.file, &import);
    return STATUS_YES;
}

const struct command policy_import_command = {
    .name = "import",
    .summary = "Convert another tool's allowlist into a policy",
    .operands = "FILE",
    .operands_min = 1,
    .operands_max = 1,
    .description =
        "Reads a Docker Sandboxes kit or `sbx policy ls --json`, srt's settings, iron-proxy's or\n"
        "smokescreen's file, or a plain or Squid list of domains; \"-\" is stdin. It prints a\n"
        "policy that is never wider, lists what it could not carry over, and copies no secret.",
    .example = "eclusa policy import ~/.srt-settings.json > egress.yaml\n"
               "sbx policy ls --wide --json | eclusa policy import - > egress.yaml",
    .options =
        (struct option[]){
            {"from", "FORMAT", "kit, sbx, srt, iron-proxy, smokescreen or list (default: guess)",
             take_string, &format_given},
            JSON_OPTION(&wants_json),
            {0},
        },
    .needs_no_home = true,
    .run = run_import,
};
