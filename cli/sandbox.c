/* eclusa sandbox create, ls, pause, resume and rm */
#include "cli/registrar.h"

static struct application application;
static bool wants_json, wants_all;

static bool unlock(struct invocation *invocation)
{
    return home_unlock(&invocation->home, &invocation->error);
}

static enum status create(struct invocation *invocation)
{
    application.name = invocation->operands[0];
    CLEANUP(sandbox_free_at)
    struct sandbox *sandbox = application_read(&application, &invocation->error);
    if (!sandbox || !unlock(invocation) || registrar_create(invocation, sandbox) != OUTCOME_DONE)
        return STATUS_FAILED;
    report("created %s in %s%s%s; `eclusa env %s` prints its environment", sandbox->name,
           invocation->home.directory, sandbox->listener ? ", with the listener " : "",
           sandbox->listener ? sandbox->listener : "", sandbox->name);
    if (!wants_json)
        return STATUS_YES;

    CLEANUP(json_decref_at)
    json_t *described = registrar_describe(invocation, sandbox, &(struct viewpoint){0});
    if (described)
        print_json(described);
    return described ? STATUS_YES : STATUS_FAILED;
}

static void add_words(struct buffer *out, const char *label, const json_t *words)
{
    if (json_array_size(words))
        buffer_printf(out, "  %s", label);
    add_joined(out, words, ",");
}

static void add_details(struct buffer *out, const json_t *sandbox)
{
    static const char *const details[][2] = {{"listen", "listens on "},
                                             {"command", "runs "},
                                             {"directory", "in "},
                                             {"problem", ""},
                                             {"declared_in", "declared in "}};
    for (size_t i = 0; i < COUNT_OF(details); i++)
        if (*json_text(sandbox, details[i][0]))
            buffer_printf(out, "  %s%s", details[i][1], json_text(sandbox, details[i][0]));
    add_words(out, "from ", json_object_get(sandbox, "sources"));
    if (json_is_true(json_object_get(sandbox, "require_both")))
        buffer_add_string(out, " with its password");
    add_words(out, "limits ", json_object_get(sandbox, "limits"));
    add_words(out, "secrets ", json_object_get(sandbox, "secrets"));
}

static void print_sandboxes(const json_t *all)
{
    static const char *const keys[] = {"name", "state", "profile", "group", "expires"};
    CLEANUP(json_decref_at)
    json_t *rows =
        allocated(json_pack("[[sssss]]", "NAME", "STATE", "PROFILE", "GROUP", "EXPIRES"));
    size_t i;
    const json_t *sandbox;
    json_array_foreach(all, i, sandbox) {
        json_t *row = allocated(json_array());
        for (size_t k = 0; k < COUNT_OF(keys); k++)
            json_array_append_new(row, json_printable(json_text(sandbox, keys[k])));
        SCOPED_BUFFER(details);
        add_details(&details, sandbox);
        if (buffer_length(&details))
            json_array_append_new(row, json_slice(slice_trim(buffer_slice(&details))));
        json_array_append_new(rows, row);
    }
    print_table(rows);
}

static enum status ls(struct invocation *invocation)
{
    CLEANUP(json_decref_at)
    json_t *all = unlock(invocation) ? registrar_list(invocation, NULL) : NULL;
    if (all && wants_json)
        print_json(all);
    else if (all)
        print_sandboxes(all);
    return all ? STATUS_YES : STATUS_FAILED;
}

/* One name that is wrong does not keep the others from being paused. */
static enum status act(struct invocation *invocation, const char *action, const char *done)
{
    enum status status = STATUS_YES;
    if (!unlock(invocation))
        return STATUS_FAILED;
    for (size_t i = 0; i < invocation->operand_count; i++) {
        if (registrar_act(invocation, invocation->operands[i], action) == OUTCOME_DONE) {
            report("%s %s in %s", done, invocation->operands[i], invocation->home.directory);
        } else {
            status = STATUS_FAILED;
            if (invocation->error.message[0])
                report("%s", invocation->error.message);
        }
        invocation->error.message[0] = '\0';
    }
    return status;
}

static void report_still_paused(struct invocation *invocation)
{
    CLEANUP(json_decref_at) json_t *all = registrar_list(invocation, NULL);
    size_t i;
    const json_t *sandbox;
    json_array_foreach(all, i, sandbox)
        if (strcmp(json_text(sandbox, "state"), "paused") == 0)
            report("%s was paused by name, and stays so until it is resumed by name",
                   json_text(sandbox, "name"));
}

static enum status set_paused(struct invocation *invocation, bool paused)
{
    if (wants_all == (invocation->operand_count > 0)) {
        error_set(&invocation->error, "give either a sandbox's name or --all");
        return STATUS_FAILED;
    }
    if (!wants_all)
        return paused ? act(invocation, "pause", "paused") : act(invocation, "resume", "resumed");

    if (!unlock(invocation) || registrar_halt(invocation, paused) != OUTCOME_DONE)
        return STATUS_FAILED;
    report(paused
               ? "paused every sandbox in %s, and any new one, until `eclusa sandbox resume --all`"
               : "lifted the pause on every sandbox in %s",
           invocation->home.directory);
    if (!paused)
        report_still_paused(invocation);
    return STATUS_YES;
}

static enum status pause_sandboxes(struct invocation *invocation)
{
    return set_paused(invocation, true);
}

static enum status resume(struct invocation *invocation)
{
    return set_paused(invocation, false);
}

static enum status rm(struct invocation *invocation)
{
    return act(invocation, "rm", "removed");
}

static const struct command create_command = {
    .name = "create",
    .summary = "Give a sandbox an identity of its own",
    .operands = "NAME",
    .operands_min = 1,
    .operands_max = 1,
    .description =
        "It is recognised by its own listener, its source address or its password, which\n"
        "`eclusa env NAME` prints. It lasts across restarts.",
    .example = "eclusa sandbox create task-7 --profile release --ttl 30m --group acme\n"
               "eclusa env task-7 --format docker > task-7.env",
    .options =
        (struct option[]){
            {"profile", "NAME", "its rules and limits, in the policy", take_string,
             &application.profile},
            {"ttl", "TIME", "remove it after this long", take_duration, &application.ttl},
            {"group", "NAME", "share limits with the others of this group", take_string,
             &application.group},
            {"listen", "HOST:PORT|unix:PATH", "a listener of its own; port 0 picks one",
             take_string, &application.listen},
            {"source", "CIDR", "the addresses that it connects from", take_strings,
             &application.sources, .repeats = true},
            {"require-both", NULL, "require both a source and the password", take_flag,
             &application.needs_both},
            {"json", NULL, "print it, and its environment, as JSON", take_flag, &wants_json},
            {0},
        },
    .run = create,
};

static const struct command ls_command = {
    .name = "ls",
    .summary = "List the sandboxes, those of `eclusa run` included",
    .example = "eclusa sandbox ls --json",
    .options = (struct option[]){JSON_OPTION(&wants_json), {0}},
    .run = ls,
};

static const struct command pause_command = {
    .name = "pause",
    .summary = "Close a sandbox's connections, and refuse its new ones",
    .operands = "NAME...",
    .operands_max = SIZE_MAX,
    .example = "eclusa sandbox pause task-7\neclusa sandbox pause --all",
    .options = (struct option[]){{"all", NULL, "every sandbox and run, and those that start later",
                                  take_flag, &wants_all},
                                 {0}},
    .run = pause_sandboxes,
};

static const struct command resume_command = {
    .name = "resume",
    .summary = "Let a paused sandbox connect again",
    .operands = "NAME...",
    .operands_max = SIZE_MAX,
    .example = "eclusa sandbox resume task-7",
    .options = (struct option[]){{"all", NULL, "undo `pause --all`", take_flag, &wants_all}, {0}},
    .run = resume,
};

static const struct command rm_command = {
    .name = "rm",
    .summary = "Remove a sandbox and its own secrets, or end a run",
    .operands = "NAME...",
    .operands_min = 1,
    .operands_max = SIZE_MAX,
    .example = "eclusa sandbox rm task-7",
    .run = rm,
};

const struct command sandbox_command = {
    .name = "sandbox",
    .summary = "Manage the identities of sandboxes",
    .subcommands = (const struct command *const[]){&create_command, &ls_command, &pause_command,
                                                   &resume_command, &rm_command, NULL},
    .example = "eclusa sandbox create task-7 --ttl 30m\neclusa sandbox pause --all",
};
