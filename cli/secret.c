/* eclusa secret set and rm */
#include "cli/announce.h"
#include "cli/prompt.h"
#include "cli/secret_request.h"
#include "cli/secret_source.h"
#include "cli/shelf.h"
#include "common/text.h"
#include "policy/policy.h"
#include "policy/preset.h"

#include <stdio.h>

static struct secret_request request;
static const char *token, *sandbox_name;
static bool ignored;

static void add_hosts(struct buffer *out, const struct secret *secret)
{
    for (size_t i = 0; i < secret->binding_count; i++)
        buffer_printf(out, "%s%.*s", i ? ", " : "", SLICE_ARGS(secret->bindings[i].host));
}

/* By the running instances' policies, or with none by the one that `serve` would use. */
static bool is_granted(const struct home *home, const json_t *replies, struct slice name)
{
    size_t i, k;
    const json_t *reply, *granted;
    json_array_foreach(replies, i, reply)
        json_array_foreach(json_object_get(reply, "secrets"), k, granted)
            if (json_is_string(granted) && slice_is(name, json_string_value(granted)))
                return true;
    if (json_array_size(replies))
        return false;

    struct error error;
    CLEANUP(string_free) char *source = home_policy_source(home, NULL);
    CLEANUP(policy_release_at) struct policy *policy = policy_load(source, &error);
    for (i = 0; policy && i < policy_secret_count(policy); i++)
        if (slice_equal(policy_secret(policy, i), name))
            return true;
    return false;
}

static void advise_rule(const struct secret *secret, const json_t *replies)
{
    SCOPED_BUFFER(command);
    bool has_preset = slice_equal(secret->name, secret->service) && preset_find(secret->name) &&
                      !request.hosts.count;
    buffer_printf(&command, "eclusa policy %s", has_preset ? "include" : "allow");
    /* Anyone can have a name under AWS's domains, and would see the key's ID and its token. */
    bool too_wide = secret_signs(secret) && slice_has(secret->bindings[0].host, '*');
    if (too_wide)
        buffer_add_string(&command, " ENDPOINT");
    for (size_t i = 0; !has_preset && !too_wide && i < secret->binding_count; i++) {
        buffer_add_char(&command, ' ');
        text_add_shell_word(&command, secret->bindings[i].host);
    }
    buffer_printf(&command, " %s%.*s", has_preset ? "" : "--secret ", SLICE_ARGS(secret->name));

    const char *source = json_text(json_object_get(json_array_get(replies, 0), "policy"), "source");
    if (source[0] == '/') {
        buffer_add_string(&command, " --policy ");
        text_add_shell_word(&command, slice_of(source));
    }
    report("no rule of the %s policy grants it. This would%s:", *source ? "running" : "default",
           has_preset ? "" : ", and --method and --path would narrow it");
    fprintf(stderr, "  %s\n", buffer_string(&command));
}

/* Everything that can be refused without the value is, before anyone is asked to type it. */
static bool get_value(struct invocation *invocation, struct secret_change *change,
                      struct source_draft *draft, struct buffer *value)
{
    struct error *error = &invocation->error;
    if (!source_options_read(draft, change, sandbox_name, error))
        return false;
    if (token && change->source.kind)
        return fail(error, "the value comes from its source, so leave out --token");
    if (token) {
        report("warning: other users could see this value in `ps`, and it may be in your shell's "
               "history; pipe it in instead");
        buffer_add_string(value, token);
        explicit_bzero((char *)token, strlen(token));
    }
    CLEANUP(shelf_close) struct shelf shelf;
    return shelf_open(&shelf, invocation, sandbox_name, false) &&
           secret_change_check(shelf.secrets, change, error) &&
           (change->source.kind
                ? source_draft_complete(draft, invocation, change, value)
                : token || prompt_for_secret(invocation, "Value", change->name, value));
}

static char *place_of(const struct invocation *invocation)
{
    return sandbox_name
               ? string_format("the sandbox %s of %s", sandbox_name, invocation->home.directory)
               : string_format("%s", invocation->home.directory);
}

static enum status set(struct invocation *invocation)
{
    struct secret_change change;
    CLEANUP(source_draft_free) struct source_draft draft = {0};
    SECRET_BUFFER(value);
    request.name = invocation->operands[0];
    if (!secret_request_read(&request, &change, &invocation->error) ||
        !get_value(invocation, &change, &draft, &value))
        return STATUS_FAILED;
    CLEANUP(shelf_close) struct shelf shelf;
    if (!shelf_open(&shelf, invocation, sandbox_name, true) ||
        !secrets_apply(shelf.secrets, &invocation->home.keyring, &change, buffer_slice(&value),
                       &invocation->error) ||
        !shelf_save(&shelf, invocation))
        return STATUS_FAILED;

    const struct secret *secret = secrets_find(shelf.secrets, change.name);
    CLEANUP(string_free) char *place = place_of(invocation);
    SCOPED_BUFFER(list);
    add_hosts(&list, secret);
    report("stored %.*s, version %u, in %s; it can go to %s", SLICE_ARGS(secret->name),
           secret->version, place, buffer_string(&list));

    CLEANUP(json_decref_at) json_t *replies = NULL;
    enum status status = shelf_announce(&shelf, invocation, "secret_set", secret, &replies);
    if (status == STATUS_YES && !sandbox_name && !slice_is(secret->name, PROXY_PASSWORD) &&
        !is_granted(&invocation->home, replies, secret->name))
        advise_rule(secret, replies);
    return status == STATUS_YES ? source_report(secret, replies) : status;
}

static enum status rm(struct invocation *invocation)
{
    const char *name = invocation->operands[0];
    CLEANUP(string_free) char *place = place_of(invocation);
    CLEANUP(shelf_close) struct shelf shelf;
    if (!shelf_open(&shelf, invocation, sandbox_name, keyring_exists(invocation->home.directory)))
        return STATUS_FAILED;
    shelf.secrets->beneath = NULL;
    const struct secret *secret = secrets_find(shelf.secrets, slice_of(name));
    if (!secret) {
        /* An earlier removal may have reached the store and not an instance. */
        bool all_took;
        CLEANUP(json_decref_at) json_t *body = json_pack("{ss*}", "name", sandbox_name);
        json_decref(tell_instances(invocation,
                                   sandbox_name ? ROUTE_RELOAD_REGISTRY : ROUTE_RELOAD_SECRETS,
                                   body, &all_took));
        error_set(&invocation->error, "there is no secret \"%s\" in %s; see `eclusa secret ls`",
                  name, place);
        return STATUS_FAILED;
    }

    const struct secret removed = {.name = slice_of(name), .version = secret->version};
    secrets_remove(shelf.secrets, removed.name);
    if (!shelf_save(&shelf, invocation))
        return STATUS_FAILED;
    report("removed %s from %s", name, place);
    CLEANUP(json_decref_at) json_t *replies = NULL;
    return shelf_announce(&shelf, invocation, "secret_rm", &removed, &replies);
}

static void print_services(void)
{
    printf("\nKnown services:\n");
    for (const struct service *service = services; service < services + service_count; service++) {
        printf("  %-12s", service->name);
        for (const struct service_host *host = service->hosts; host->pattern; host++)
            printf(" %s", host->pattern);
        printf("\n");
    }
}

static const struct command set_command = {
    .name = "set",
    .summary = "Store a secret, bound to the hosts that it may go to",
    .operands = "NAME",
    .operands_min = 1,
    .operands_max = 1,
    .description =
        "The value comes from a hidden prompt, or from stdin less its final line ending.\n"
        "A known service needs no options. Setting a name again keeps its hosts, form\n"
        "and variables, and reaches every running instance before the command returns.",
    .print_more_help = print_services,
    .example = "gh auth token | eclusa secret set github\n"
               "eclusa secret set github --command 'gh auth token' --refresh 50m\n"
               "eclusa secret set acme --host api.acme.example --header 'X-Api-Key: {}' < key.txt",
    .options =
        (struct option[]){
            {"host", "HOST", "a host or a pattern that it may go to; replaces the old ones",
             take_strings, &request.hosts, .repeats = true},
            {"header", "'NAME: {}'", "its form (default '" DEFAULT_HEADER "')", take_string,
             &request.header},
            {"basic", "USER", "its form is HTTP Basic, as this user's password", take_string,
             &request.basic_user},
            {"query", "KEY", "its form is this parameter of the query", take_string,
             &request.query_key},
            {"env", "VARIABLE", "where `eclusa env` puts its placeholder", take_strings,
             &request.variables, .repeats = true},
            {"common-placeholder", NULL, "the same placeholder in every home, as replicas need",
             take_flag, &request.common_placeholder},
            {"service", "NAME", "the known service that it is for, if NAME is another", take_string,
             &request.service},
            {"sandbox", "NAME", "for this sandbox alone, where it wins over the shared one",
             take_string, &sandbox_name},
            {"token", "VALUE", "the value itself, which then shows in `ps`", take_string, &token,
             .letter = 't'},
            {"global", NULL, "accepted for Docker Sandboxes' users; has no effect", take_flag,
             &ignored, .letter = 'g'},
            {0},
        },
    .more_options = source_options,
    .run = set,
};

static const struct command rm_command = {
    .name = "rm",
    .summary = "Remove a secret, from the store and from every running instance",
    .operands = "NAME",
    .operands_min = 1,
    .operands_max = 1,
    .example = "eclusa secret rm acme",
    .options =
        (struct option[]){{"sandbox", "NAME", "this sandbox's own, instead of the shared one",
                           take_string, &sandbox_name},
                          {"global", NULL, NULL, take_flag, &ignored, .letter = 'g'},
                          {0}},
    .run = rm,
};

const struct command secret_command = {
    .name = "secret",
    .summary = "Manage the encrypted store; no command prints a value",
    .subcommands =
        (const struct command *const[]){&set_command, &secret_ls_command, &rm_command,
                                        &secret_import_command, &secret_rekey_command, NULL},
    .example = "eclusa secret set anthropic",
};
