/* eclusa secret import */
#include "cli/dotenv.h"
#include "cli/environment.h"
#include "cli/shelf.h"
#include "cli/system_service.h"
#include "common/file.h"
#include "common/head.h"
#include "secrets/aws_keys.h"
#include "secrets/change.h"
#include "secrets/lookalike.h"

#include <stdlib.h>
#include <unistd.h>

#define ENV_FILE_MAX MIB

static const char *sandbox_name;
static bool dry_run, force, wants_json;

struct intake {
    struct invocation *invocation;
    struct secrets *secrets;
    struct buffer assignments; /* each loses its value once it is accounted for */
    struct buffer stored;      /* the secrets' names, as slices of `results` */
    json_t *results;
};

static void intake_free(struct intake *intake)
{
    buffer_free(&intake->assignments);
    buffer_free(&intake->stored);
    json_decref(intake->results);
}

static bool read_source(struct intake *intake, struct buffer *text, struct error *error)
{
    if (!intake->invocation->operand_count) {
        for (char **each = environ; *each; each++) {
            struct assignment assignment = {0};
            if (slice_cut(slice_of(*each), '=', &assignment.name, &assignment.value))
                BUFFER_PUSH(&intake->assignments, assignment);
        }
        return true;
    }
    const char *path = intake->invocation->operands[0];
    bool piped = strcmp(path, "-") == 0;
    if (piped ? !file_read_descriptor(STDIN_FILENO, "stdin", ENV_FILE_MAX, text, error)
              : !file_read(path, ENV_FILE_MAX, text, error))
        return false;
    return dotenv_read(buffer_slice(text), &intake->assignments, error) ||
           fail_within(error, "%s", piped ? "stdin" : path);
}

/* The last assignment to a variable holds, as in a shell. */
static struct assignment claim(struct intake *intake, struct slice variable)
{
    struct assignment last = {0};
    BUFFER_FOREACH(struct assignment, each, &intake->assignments)
        if (slice_equal(each->name, variable)) {
            last = *each;
            each->value = (struct slice){0};
        }
    return last;
}

static void note(struct intake *intake, struct slice variable, const char *secret,
                 const char *action, const char *why)
{
    json_array_append_new(intake->results,
                          json_pack("{so ss* ss so*}", "variable", json_slice(variable), "secret",
                                    secret, "action", action, "why",
                                    why ? json_printable(why) : NULL));
}

/* AWS's keys are three variables, which become one value. */
static void join_aws_keys(struct intake *intake, struct assignment *id, struct slice secret_key,
                          struct buffer *out)
{
    struct assignment secret = claim(intake, secret_key), token = {0};
    if (slice_is(id->name, aws_variable(AWS_KEY_ID)))
        token = claim(intake, slice_of(aws_variable(AWS_SESSION_TOKEN)));
    buffer_printf(out, "%.*s:%.*s:%.*s", SLICE_ARGS(id->value), SLICE_ARGS(secret.value),
                  SLICE_ARGS(token.value));
    id->computed |= secret.computed || token.computed;
    id->value = buffer_slice(out);
}

static bool store(struct intake *intake, const char *name, struct assignment from,
                  struct error *error)
{
    if (from.computed)
        return fail(error,
                    "line %zu needs a shell to read it; put a literal in single quotes, or "
                    "source the file and import from the environment",
                    from.line);
    if (environment_has_placeholder(getenv(PLACEHOLDERS_VARIABLE), from.value))
        return fail(error, "it is a placeholder, not the real key");
    struct secret_change change = {.name = slice_of(name)};
    const struct secrets own = {.by_name = intake->secrets->by_name};
    if (!force && secrets_find(&own, change.name))
        return fail(error, "%s is stored already; --force replaces it", name);
    return secrets_apply(intake->secrets, &intake->invocation->home.keyring, &change, from.value,
                         error);
}

/* Takes the first of a secret's variables that has a value. */
static void import_secret(struct intake *intake, const char *name, struct slice variables,
                          bool signs)
{
    struct slice taken = {0}, variable, partner = {0};
    SECRET_BUFFER(joined);
    if (signs)
        slice_cut(variables, ',', &variables, &partner);
    while (http_list_next(&variables, &variable)) {
        struct assignment from = claim(intake, variable);
        struct error error;
        if (!from.value.length || slice_equal(from.value, taken))
            continue;
        if (signs)
            join_aws_keys(intake, &from, partner, &joined);
        if (taken.length) {
            note(intake, variable, name, "skipped", "another variable gave this secret its value");
        } else if (store(intake, name, from, &error)) {
            note(intake, variable, name, dry_run ? "would store" : "stored", NULL);
            const json_t *last =
                json_array_get(intake->results, json_array_size(intake->results) - 1);
            struct slice kept = slice_of(json_text(last, "secret"));
            BUFFER_PUSH(&intake->stored, kept);
            taken = from.value;
        } else {
            note(intake, variable, name, "skipped", error.message);
        }
    }
}

/* A stored secret has the first claim to its variables. What is left over is only pointed out. */
static void import_all(struct intake *intake)
{
    CLEANUP(secrets_clear) struct secrets before = {0};
    for (const struct secrets *layer = intake->secrets; layer; layer = layer->beneath)
        SECRETS_FOREACH(secret, layer)
            if (!secrets_find(&before, secret->name))
                secrets_copy(&before, secret);
    SECRETS_FOREACH(secret, &before) {
        CLEANUP(string_free) char *name = slice_to_string(secret->name);
        import_secret(intake, name, secret->variables, secret_signs(secret));
    }

    for (const struct service *service = services; service < services + service_count; service++) {
        const char *other = service->other_kind.variables;
        CLEANUP(string_free)
        char *variables =
            string_format("%s%s%s", service->variables, other ? "," : "", other ? other : "");
        if (!secrets_find(&before, slice_of(service->name)))
            import_secret(intake, service->name, slice_of(variables), service->signs);
    }

    BUFFER_FOREACH(const struct assignment, each, &intake->assignments) {
        struct assignment left = *each;
        if (left.value.length &&
            (name_suggests_credential(left.name) || value_suggests_credential(left.value)))
            note(intake, left.name, NULL, "skipped",
                 "no secret takes it; use `eclusa secret set NAME --host HOST --env VARIABLE`");
    }
}

static void print_results(const json_t *results)
{
    size_t i;
    const json_t *result;
    json_array_foreach(results, i, result) {
        const char *why = json_text(result, "why");
        print_line("%s %s%s%s", json_text(result, "action"), json_text(result, "variable"),
                   *why ? ": " : " as ", *why ? why : json_text(result, "secret"));
    }
}

static enum status import(struct invocation *invocation)
{
    SECRET_BUFFER(text);
    CLEANUP(intake_free)
    struct intake intake = {.invocation = invocation, .results = allocated(json_array())};
    if (!read_source(&intake, &text, &invocation->error) ||
        !system_service_enter(&invocation->home, &invocation->error))
        return STATUS_FAILED;
    CLEANUP(shelf_close) struct shelf shelf;
    if (!shelf_open(&shelf, invocation, sandbox_name, !dry_run))
        return STATUS_FAILED;
    intake.secrets = shelf.secrets;
    import_all(&intake);

    bool any = buffer_length(&intake.stored);
    if (any && !dry_run && !shelf_save(&shelf, invocation))
        return STATUS_FAILED;
    if (wants_json)
        print_json(intake.results);
    else
        print_results(intake.results);
    if (!any)
        report("nothing to import; `eclusa secret set --help` lists the known services");

    enum status status = any ? STATUS_YES : STATUS_NO;
    BUFFER_FOREACH(const struct slice, name, &intake.stored) {
        CLEANUP(json_decref_at) json_t *replies = NULL;
        if (!dry_run && shelf_announce(&shelf, invocation, "secret_set",
                                       secrets_find(shelf.secrets, *name), &replies) != STATUS_YES)
            status = STATUS_FAILED;
    }
    return status;
}

const struct command secret_import_command = {
    .name = "import",
    .summary = "Store the keys that are in the environment, or in a .env file",
    .operands = "[FILE|-]",
    .operands_max = 1,
    .description = "Takes the variables of known services and of stored secrets, and points out\n"
                   "others that look like keys. Exits with 1 if there is nothing to store.",
    .example = "eclusa secret import .env --dry-run",
    .options =
        (struct option[]){
            {"dry-run", NULL, "say what would be stored, and change nothing", take_flag, &dry_run},
            {"force", NULL, "replace secrets that are stored already", take_flag, &force},
            {"sandbox", "NAME", "for this sandbox alone", take_string, &sandbox_name},
            JSON_OPTION(&wants_json),
            {0},
        },
    .as_root = BEGINS_AS_ROOT,
    .run = import,
};
