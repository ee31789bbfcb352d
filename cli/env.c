/* eclusa env */
#include "cli/registrar.h"
#include "common/text.h"

#include <stdio.h>

enum format {
    FORMAT_SH,
    FORMAT_DOCKER,
    FORMAT_JSON,
};

static struct choice format = {(const char *const[]){"sh", "docker", "json", NULL}};
static bool wants_json;
static struct viewpoint viewpoint;

static void print_variables(json_t *variables)
{
    const char *name;
    const json_t *value;
    json_object_foreach(variables, name, value) {
        SCOPED_BUFFER(word);
        text_add_shell_word(&word, slice_of(json_string_value(value)));
        if (format.chosen == FORMAT_SH)
            printf("export %s=%s\n", name, buffer_string(&word));
        else
            printf("%s=%s\n", name, json_string_value(value));
    }
}

static enum status env(struct invocation *invocation)
{
    CLEANUP(sandbox_free_at) struct sandbox *sandbox = NULL;
    if (!home_unlock(&invocation->home, &invocation->error) ||
        registrar_find(invocation,
                       invocation->operand_count ? invocation->operands[0] : DEFAULT_SANDBOX,
                       &sandbox) != OUTCOME_DONE)
        return STATUS_FAILED;
    CLEANUP(json_decref_at) json_t *variables = environment_of(invocation, sandbox, &viewpoint);
    if (!variables)
        return STATUS_FAILED;
    if (wants_json || format.chosen == FORMAT_JSON)
        print_json(variables);
    else
        print_variables(variables);
    return STATUS_YES;
}

static struct option options[] = {
    {"format", "sh|docker|json", "for eval, --env-file or a program", take_choice, &format, "sh"},
    JSON_OPTION(&wants_json),
    {"proxy-host", "HOST[:PORT]", "the proxy's name as the sandbox sees it", take_string,
     &viewpoint.proxy_host},
    {"ca-path", "PATH", "where the sandbox has the output of `eclusa ca bundle`", take_string,
     &viewpoint.ca_path},
    {"java-ca-path", "PATH", "the same for `eclusa ca bundle --java`", take_string,
     &viewpoint.java_ca_path},
    {0},
};

const struct command env_command = {
    .name = "env",
    .summary = "Print the environment that a sandbox needs",
    .operands = "[SANDBOX]",
    .operands_max = 1,
    .description = "That is the proxy's URL with the sandbox's password, the variables that make\n"
                   "tools trust the CA, and a placeholder for each secret that has a variable.",
    .example = "eval \"$(eclusa env)\"\n"
               "eclusa env --format docker --proxy-host 172.17.0.1 --ca-path /eclusa.pem",
    .options = options,
    .run = env,
};
