#include "cli/secret_source.h"

#include "cli/prompt.h"
#include "cli/system_service.h"
#include "common/file.h"
#include "common/head.h"
#include "secrets/fetch.h"
#include "secrets/supplier.h"

#include <stdlib.h>
#include <unistd.h>

#define GITHUB_API "https://api.github.com"
#define DEFAULT_TIMEOUT (30 * SECOND)
#define SOURCE_TIMEOUT_MAX HOUR

static struct {
    const char *command, *file, *oauth, *github_app, *vault;
    const char *client_id, *client_secret_file, *audience, *installation, *github_api;
    const char *field, *namespace, *vault_token_file;
    struct strings scopes, repositories, permissions;
    bool refresh_token, secret_in_form, cut;
    int64_t refresh, timeout, expires;
} given;

/* A date holds to its end, as in a policy. */
static bool take_expiry(const char *value, void *target, struct error *error)
{
    int64_t *expires = target;
    bool whole_day;
    if (duration_parse(slice_of(value), expires, error))
        *expires += clock_wall();
    else if (clock_parse(slice_of(value), expires, &whole_day, error))
        *expires += whole_day ? DAY : 0;
    else
        return fail(error, "give a date, a timestamp, or a time from now such as 30d");
    return *expires > clock_wall() || fail(error, "that time has passed");
}

/* An option whose help starts with another's name and a colon goes only with that one. */
struct option source_options[] = {
    {"expires", "WHEN", "stop sending it after a date, or a time such as 30d", take_expiry,
     &given.expires},
    {"cut", NULL, "also close the streams that carry an earlier value", take_flag, &given.cut},
    {"command", "CMD", "the value is what this prints; no shell runs it", take_string,
     &given.command},
    {"file", "PATH", "the value is what this file holds", take_string, &given.file},
    {"oauth", "URL", "get tokens from this endpoint; reads the client's secret", take_string,
     &given.oauth},
    {"client-id", "ID", "--oauth: the client", take_string, &given.client_id},
    {"scope", "SCOPE", "--oauth: a scope to ask for", take_strings, &given.scopes, .repeats = true},
    {"audience", "NAME", "--oauth: the audience to ask for", take_string, &given.audience},
    {"refresh-token", NULL, "--oauth: read a refresh token instead, and use that", take_flag,
     &given.refresh_token},
    {"client-secret-file", "FILE", "--oauth: read the client's secret from here, once", take_string,
     &given.client_secret_file},
    {"secret-in-form", NULL, "--oauth: send the client's secret in the form, not as Basic",
     take_flag, &given.secret_in_form},
    {"github-app", "ID", "get this App's installation tokens; reads its key", take_string,
     &given.github_app},
    {"installation", "ID", "--github-app: the installation", take_string, &given.installation},
    {"repository", "NAME", "--github-app: narrow the token to this one", take_strings,
     &given.repositories, .repeats = true},
    {"permission", "NAME=LEVEL", "--github-app: narrow it, as in contents=read", take_strings,
     &given.permissions, .repeats = true},
    {"github-api", "URL", "--github-app: instead of " GITHUB_API, take_string, &given.github_api},
    {"vault", "URL", "read this KV 2 secret of Vault or OpenBao; reads a token", take_string,
     &given.vault},
    {"field", "NAME", "--vault: the field that holds the value", take_string, &given.field},
    {"namespace", "NAME", "--vault: the namespace", take_string, &given.namespace},
    {"vault-token-file", "FILE", "--vault: read the token from here each time, and store none",
     take_string, &given.vault_token_file},
    {"refresh", "TIME", "ask the source at least this often", take_duration, &given.refresh},
    {"timeout", "TIME", "give the source this long (default 30s)", take_duration, &given.timeout},
    {0},
};

static bool check_companions(struct error *error)
{
    for (const struct option *option = source_options; option->name; option++) {
        struct slice help = slice_of(option->help);
        if (!option->given || !slice_skip(&help, SLICE("--")))
            continue;
        for (const struct option *lead = source_options; lead->name; lead++)
            if (!lead->given && slice_is(slice_first(help, slice_find(help, ':')), lead->name))
                return fail(error, "--%s goes with --%s", option->name, lead->name);
    }
    return true;
}

/* The command runs in "/", so an argument that is plainly a path from elsewhere is made whole. */
static char *make_whole(const char *word)
{
    if (strncmp(word, "~/", 2) == 0 && getenv("HOME"))
        return string_format("%s%s", getenv("HOME"), word + 1);
    bool is_relative = strncmp(word, "./", 2) == 0 || strncmp(word, "../", 3) == 0;
    return is_relative ? path_absolute(word) : string_format("%s", word);
}

bool source_read_command(const char *line, struct buffer *words, struct error *error)
{
    SCOPED_BUFFER(typed);
    if (!supplier_split(slice_of(line), &typed, error))
        return false;
    for (struct slice rest = buffer_slice(&typed), word; slice_cut(rest, '\0', &word, &rest);) {
        CLEANUP(string_free) char *whole = make_whole(word.data);
        CLEANUP(string_free) char *kept = buffer_length(words) ? TAKE(whole) : supplier_find(whole);
        if (!kept)
            return fail(error, "the command's program is not on the PATH");
        buffer_add_bytes(words, kept, strlen(kept) + 1);
    }
    return true;
}

/* It is kept in the one spelling that libcurl and we read alike. */
bool source_read_url(const char *option, const char *text, struct buffer *out, struct error *error)
{
    struct url url;
    struct authority at;
    if (!url_split(slice_of(text), &url) || slice_has(url.authority, '@') ||
        !authority_parse_or(url.authority, scheme_port(url.scheme), &at, error) ||
        !slice_is_made_of(url.target, "-._~%!$&'()*+,;=:@/?"))
        return fail(error, "--%s takes a URL, with no user or password in it", option);
    bool is_local = at.host.literal ? address_is_loopback(at.host.address)
                                    : strcmp(at.host.name, "localhost") == 0;
    if (url.scheme != SCHEME_HTTPS && !(url.scheme == SCHEME_HTTP && is_local))
        return fail(error, "--%s needs https, unless it is on loopback", option);
    buffer_printf(out, "%s://", scheme_name(url.scheme));
    authority_format(out, &at, scheme_port(url.scheme));
    buffer_add(out, url.target);
    return true;
}

static bool read_oauth(struct source_draft *draft, struct source *source, struct error *error)
{
    if (!given.client_id)
        return fail(error, "--oauth needs --client-id");
    source->kind = given.refresh_token ? SOURCE_OAUTH_REFRESH : SOURCE_OAUTH;
    source->who = slice_of(given.client_id);
    source->key_in_form = given.secret_in_form;

    SCOPED_BUFFER(scopes);
    for (size_t i = 0; i < given.scopes.count; i++)
        buffer_printf(&scopes, "%s%s", i ? " " : "", given.scopes.items[i]);
    if (given.scopes.count)
        form_data_add(&draft->what, "scope", buffer_slice(&scopes));
    if (given.audience)
        form_data_add(&draft->what, "audience", slice_of(given.audience));
    return source_read_url("oauth", given.oauth, &draft->where, error);
}

static bool read_narrowing(struct buffer *out, struct error *error)
{
    CLEANUP(json_decref_at) json_t *body = allocated(json_object());
    for (size_t i = 0; i < given.repositories.count; i++) {
        struct slice name = slice_of(given.repositories.items[i]);
        if (!name.length || !slice_is_made_of(name, "-._"))
            return fail(error, "--repository takes a name without its owner");
        json_append(body, "repositories", json_slice(name));
    }
    if (given.permissions.count)
        json_object_set_new(body, "permissions", json_object());
    for (size_t i = 0; i < given.permissions.count; i++) {
        struct slice name, level;
        if (!slice_cut(slice_of(given.permissions.items[i]), '=', &name, &level) || !name.length ||
            !slice_is_made_of(name, "_") ||
            !(slice_is(level, "read") || slice_is(level, "write") || slice_is(level, "admin")))
            return fail(error, "--permission takes NAME=read, NAME=write or NAME=admin");
        CLEANUP(string_free) char *key = slice_to_string(name);
        json_set_text(json_object_get(body, "permissions"), key, level);
    }
    CLEANUP(string_free) char *text = allocated(json_dumps(body, JSON_COMPACT));
    buffer_add_string(out, text);
    return true;
}

static bool read_github(struct source_draft *draft, struct source *source, struct error *error)
{
    uint64_t installation;
    if (!given.installation ||
        !slice_to_number(slice_of(given.installation), INT64_MAX, &installation))
        return fail(error, "--github-app needs --installation, with its number");
    source->kind = SOURCE_GITHUB_APP;
    source->who = slice_of(given.github_app);
    struct slice api = slice_of(given.github_api ? given.github_api : GITHUB_API);
    slice_chop(&api, SLICE("/"));
    CLEANUP(string_free)
    char *url = string_format("%.*s/app/installations/%s/access_tokens", SLICE_ARGS(api),
                              given.installation);
    return source_read_url("github-api", url, &draft->where, error) &&
           read_narrowing(&draft->what, error);
}

static bool read_vault(struct source_draft *draft, struct source *source, struct error *error)
{
    if (!given.field || !strstr(given.vault, "/v1/") || !strstr(given.vault, "/data/"))
        return fail(error, "give --vault https://HOST/v1/MOUNT/data/PATH, and --field NAME");
    source->kind = SOURCE_VAULT;
    source->who = slice_of(given.namespace ? given.namespace : "");
    if (!http_is_field_value(source->who))
        return fail(error, "--namespace holds a control character");
    buffer_add_string(&draft->what, given.field);
    if (given.vault_token_file)
        source->key_file = slice_of(draft->key_file = path_absolute(given.vault_token_file));
    return source_read_url("vault", given.vault, &draft->where, error);
}

static bool read_source(struct source_draft *draft, struct source *source, struct error *error)
{
    if (given.oauth)
        return read_oauth(draft, source, error);
    if (given.github_app)
        return read_github(draft, source, error);
    if (given.vault)
        return read_vault(draft, source, error);
    source->kind = given.command ? SOURCE_COMMAND : SOURCE_FILE;
    if (given.command)
        return (source_read_command(given.command, &draft->where, error) ||
                fail_within(error, "--command"));
    CLEANUP(string_free) char *path = path_absolute(given.file);
    buffer_add_string(&draft->where, path);
    return true;
}

bool source_options_read(struct source_draft *draft, struct secret_change *change, bool for_sandbox,
                         struct error *error)
{
    int count = !!given.command + !!given.file + !!given.oauth + !!given.github_app + !!given.vault;
    change->expires = given.expires;
    change->cuts = given.cut;
    if (!check_companions(error))
        return false;
    if (!count)
        return (!given.refresh && !given.timeout) ||
               fail(error, "--refresh and --timeout go with a source, such as --command");
    if (count > 1)
        return fail(error, "a secret has one source");
    if (for_sandbox)
        return fail(error, "a sandbox's own secret cannot have a source; share it under another "
                           "name, and grant that in the sandbox's profile");
    if (given.timeout > SOURCE_TIMEOUT_MAX)
        return fail(error, "--timeout is at most %dh", (int)(SOURCE_TIMEOUT_MAX / HOUR));

    struct source *source = &change->source;
    *source = (struct source){
        .refresh = given.refresh,
        .timeout = given.timeout ? given.timeout : DEFAULT_TIMEOUT,
        .until = given.expires,
    };
    if (!read_source(draft, source, error))
        return false;
    source->where = buffer_slice(&draft->where);
    source->what = buffer_slice(&draft->what);
    return true;
}

static bool ask_for_login(struct source_draft *draft, struct invocation *invocation,
                          struct secret_change *change)
{
    struct error *error = &invocation->error;
    const char *what = given.oauth ? "Client secret" : given.vault ? "Vault token" : "Private key";
    draft->key.secret = draft->refresh_token.secret = true;
    if (given.vault_token_file) /* only to see that it can be read */
        return fetch_key(&change->source, &draft->key, error);
    if (given.github_app && isatty(STDIN_FILENO))
        return fail(error, "--github-app reads the App's private key from stdin: add < KEY.pem");
    if (given.client_secret_file
            ? !file_read(given.client_secret_file, SOURCE_CREDENTIAL_MAX, &draft->key, error)
            : !given.refresh_token &&
                  !prompt_for_secret(invocation, what, change->name, &draft->key))
        return false;
    if (given.refresh_token &&
        !prompt_for_secret(invocation, "Refresh token", change->name, &draft->refresh_token))
        return false;
    change->login =
        (struct source_login){slice_without_line_end(buffer_slice(&draft->key)),
                              slice_without_line_end(buffer_slice(&draft->refresh_token))};
    return source_check_login(&change->source, change->login, error);
}

bool source_draft_complete(struct source_draft *draft, struct invocation *invocation,
                           struct secret_change *change, struct buffer *value)
{
    if (!source_is_local(&change->source))
        return ask_for_login(draft, invocation, change);
    if (!system_service_check_visible(buffer_string(&draft->where), &invocation->error))
        return false;
    CLEANUP(fetched_free) struct fetched fetched;
    if (!source_fetch(&change->source, change->login, &(struct fetcher){0}, &fetched,
                      &invocation->error))
        return false;
    buffer_add(value, buffer_slice(&fetched.value));
    change->expires = fetched.expires;
    return true;
}

void source_draft_free(struct source_draft *draft)
{
    buffer_free(&draft->where);
    buffer_free(&draft->what);
    buffer_free(&draft->key);
    string_free(&draft->key_file);
    buffer_free(&draft->refresh_token);
}

enum status source_report(const struct secret *secret, const json_t *replies)
{
    if (!secret->source.kind || source_is_local(&secret->source))
        return STATUS_YES;
    CLEANUP(string_free) char *name = slice_to_string(secret->name);
    bool is_tended = false;
    size_t i;
    const json_t *reply;
    json_array_foreach(replies, i, reply) {
        const json_t *source = json_object_get(json_object_get(reply, "sources"), name);
        if (json_count(source, "failures"))
            return STATUS_FAILED; /* the instance's problem has been shown */
        is_tended = is_tended || source;
    }
    if (!is_tended)
        report("its source is first asked when an instance whose policy grants it runs");
    return STATUS_YES;
}
