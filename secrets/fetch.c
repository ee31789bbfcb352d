#include "secrets/fetch.h"

#include "common/head.h"
#include "common/json.h"
#include "common/text.h"
#include "secrets/form.h"
#include "secrets/jwt.h"

#include <stdlib.h>

#define LIFETIME_MAX (3650 * DAY)

/* One fetch under way. */
struct attempt {
    const struct source *source;
    struct source_login login;
    const struct fetcher *fetcher;
    struct source_call call;
    json_t *reply; /* NULL unless it is JSON */
    struct fetched *fetched;
    struct error *error;
};

static void attempt_free(struct attempt *attempt)
{
    buffer_free(&attempt->call.headers);
    buffer_free(&attempt->call.body);
    buffer_free(&attempt->call.reply);
    json_decref(attempt->reply);
}

static bool take_token(struct attempt *attempt, const char *key)
{
    buffer_add_string(&attempt->fetched->value, json_text(attempt->reply, key));
    return buffer_length(&attempt->fetched->value) ||
           fail(attempt->error, "the reply has no text in \"%s\"", key);
}

static bool take_expiry(struct attempt *attempt, const json_t *object, const char *key)
{
    const json_t *given = json_object_get(object, key);
    bool whole_day;
    if (!given || json_is_null(given))
        return true;
    if (!clock_parse(slice_of(json_text(object, key)), &attempt->fetched->expires, &whole_day,
                     &(struct error){{0}}))
        return fail(attempt->error, "\"%s\" is not a time", key);
    attempt->fetched->expires = LARGER(attempt->fetched->expires, 1);
    return true;
}

/* AWS's `credential_process` has it at the top, and STS one level down. */
static bool take_expiration(struct attempt *attempt, const json_t *object)
{
    const json_t *inner = json_object_get(object, "Credentials");
    return take_expiry(attempt, inner ? inner : object, "Expiration");
}

static bool take_as_one_line(struct attempt *attempt, const json_t *object)
{
    struct buffer *value = &attempt->fetched->value;
    size_t size = json_dumpb(object, NULL, 0, JSON_COMPACT);
    buffer_commit(value, json_dumpb(object, buffer_reserve(value, size), size, JSON_COMPACT));
    return take_expiration(attempt, object);
}

static bool take_text(struct attempt *attempt, struct slice text)
{
    CLEANUP(json_decref_at) json_t *object = json_loadb(text.data, text.length, 0, NULL);
    if (slice_chop(&text, SLICE("\n")))
        slice_chop(&text, SLICE("\r"));
    if (json_is_object(object) && slice_has(text, '\n'))
        return take_as_one_line(attempt, object);
    buffer_add(&attempt->fetched->value, text);
    return take_expiration(attempt, object);
}

static bool ask_command(struct attempt *attempt)
{
    return command_run(attempt->source, attempt->fetcher, -1, &attempt->call.reply,
                       attempt->error) &&
           take_text(attempt, buffer_slice(&attempt->call.reply));
}

static bool ask_file(struct attempt *attempt)
{
    return fetch_file(attempt->source, &attempt->call.reply, attempt->error) &&
           take_text(attempt, buffer_slice(&attempt->call.reply));
}

static void add_header(struct attempt *attempt, const char *start, struct slice rest)
{
    buffer_add_string(&attempt->call.headers, start);
    buffer_add(&attempt->call.headers, rest);
    buffer_add_char(&attempt->call.headers, '\0');
}

/* RFC 6749, section 5.2. Only our own copy of the word is ever shown. */
static const char *known_complaint(const json_t *reply)
{
    static const char *const codes[] = {"invalid_request",        "invalid_client",
                                        "invalid_grant",          "unauthorized_client",
                                        "unsupported_grant_type", "invalid_scope"};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (strcmp(json_text(reply, "error"), codes[i]) == 0)
            return codes[i];
    return NULL;
}

static bool place_call(struct attempt *attempt)
{
    struct source_call *call = &attempt->call;
    add_header(attempt, "Accept: ", SLICE("application/json"));
    struct slice shown = slice_first(call->url, slice_find(call->url, '?')); /* it may hold a key */
    if (!attempt->fetcher->call(call, attempt->error))
        return fail_within(attempt->error, "%.*s", SLICE_ARGS(shown));
    struct slice text = buffer_slice(&call->reply);
    attempt->reply = json_loadb(text.data, text.length, 0, NULL);
    const char *complaint = known_complaint(attempt->reply);
    if (call->status / 100 != 2 || complaint)
        return fail(attempt->error, "%.*s answered %ld%s%s", SLICE_ARGS(shown), call->status,
                    complaint ? ", " : "", complaint ? complaint : "");
    return json_is_object(attempt->reply) ||
           fail(attempt->error, "%.*s did not answer with JSON", SLICE_ARGS(shown));
}

void form_data_add(struct buffer *form, const char *name, struct slice value)
{
    buffer_printf(form, "&%s=", name);
    text_encode_percent(form, value);
}

/* RFC 6749, section 2.3.1. A public client only names itself. */
static void identify_client(struct attempt *attempt)
{
    struct slice client = attempt->source->who, key = attempt->login.key;
    if (attempt->source->key_in_form || !key.length) {
        form_data_add(&attempt->call.body, "client_id", client);
        if (key.length)
            form_data_add(&attempt->call.body, "client_secret", key);
        return;
    }
    SCOPED_BUFFER(user);
    SECRET_BUFFER(password);
    SECRET_BUFFER(basic);
    text_encode_percent(&user, client);
    text_encode_percent(&password, key);
    form_render_basic(buffer_slice(&user), buffer_slice(&password), &basic);
    add_header(attempt, "Authorization: ", buffer_slice(&basic));
}

/* Some servers send the number as a string. */
static bool take_lifetime(struct attempt *attempt, int64_t asked)
{
    const json_t *given = json_object_get(attempt->reply, "expires_in");
    if (!given || json_is_null(given))
        return true;
    double seconds =
        json_is_string(given) ? strtod(json_string_value(given), NULL) : json_number_value(given);
    if (!(seconds > 0))
        return fail(attempt->error, "\"expires_in\" is not a positive number");
    attempt->fetched->expires = asked + (int64_t)SMALLER(seconds * SECOND, (double)LIFETIME_MAX);
    return true;
}

static bool ask_oauth(struct attempt *attempt)
{
    struct buffer *form = &attempt->call.body;
    bool rotates = attempt->source->kind == SOURCE_OAUTH_REFRESH;
    buffer_printf(form, "grant_type=%s", rotates ? "refresh_token" : "client_credentials");
    if (rotates)
        form_data_add(form, "refresh_token", attempt->login.refresh_token);
    buffer_add(form, attempt->source->what);
    identify_client(attempt);

    int64_t asked = clock_wall();
    if (!place_call(attempt))
        return false;
    if (rotates)
        buffer_add_string(&attempt->fetched->refresh_token,
                          json_text(attempt->reply, "refresh_token"));
    return take_token(attempt, "access_token") && take_lifetime(attempt, asked);
}

static bool ask_github(struct attempt *attempt)
{
    SECRET_BUFFER(jwt);
    if (!jwt_make(attempt->source->who, attempt->login.key, &jwt, attempt->error))
        return false;
    add_header(attempt, "Authorization: Bearer ", buffer_slice(&jwt));
    add_header(attempt, "Content-Type: ", SLICE("application/json"));
    buffer_add(&attempt->call.body, attempt->source->what);
    return place_call(attempt) && take_token(attempt, "token") &&
           take_expiry(attempt, attempt->reply, "expires_at");
}

static bool ask_vault(struct attempt *attempt)
{
    SECRET_BUFFER(token);
    if (attempt->source->key_file.length && !fetch_key(attempt->source, &token, attempt->error))
        return false;
    add_header(attempt, "X-Vault-Token: ", token.data ? buffer_slice(&token) : attempt->login.key);
    if (attempt->source->who.length)
        add_header(attempt, "X-Vault-Namespace: ", attempt->source->who);
    if (!place_call(attempt))
        return false;
    CLEANUP(string_free) char *name = slice_to_string(attempt->source->what);
    const json_t *field =
        json_object_get(json_object_get(json_object_get(attempt->reply, "data"), "data"), name);
    if (json_is_object(field))
        return take_as_one_line(attempt, field);
    return json_is_string(field) ? take_text(attempt, slice_of(json_string_value(field)))
                                 : fail(attempt->error, "the reply has no text in \"%s\"", name);
}

bool source_fetch(const struct source *source, struct source_login login,
                  const struct fetcher *fetcher, struct fetched *fetched, struct error *error)
{
    static bool (*const ask[SOURCE_KIND_COUNT])(struct attempt *) = {
        [SOURCE_COMMAND] = ask_command,   [SOURCE_FILE] = ask_file,
        [SOURCE_OAUTH] = ask_oauth,       [SOURCE_OAUTH_REFRESH] = ask_oauth,
        [SOURCE_GITHUB_APP] = ask_github, [SOURCE_VAULT] = ask_vault,
    };
    json_wipe_when_freed();
    const struct buffer empty = {.secret = true};
    *fetched = (struct fetched){.value = empty, .refresh_token = empty};
    CLEANUP(attempt_free)
    struct attempt attempt = {
        .source = source,
        .login = login,
        .fetcher = fetcher,
        .call = {source->where, empty, empty, source->timeout, .reply = empty},
        .fetched = fetched,
        .error = error,
    };
    if (!ask[source->kind](&attempt))
        return false;
    if (source->until && (!fetched->expires || fetched->expires > source->until))
        fetched->expires = source->until;
    return !fetched->expires || fetched->expires > clock_wall() ||
           fail(error, "the value that it gave has already expired");
}

void fetched_free(struct fetched *fetched)
{
    buffer_free(&fetched->value);
    buffer_free(&fetched->refresh_token);
}

bool source_check_login(const struct source *source, struct source_login login, struct error *error)
{
    if (login.key.length > SOURCE_CREDENTIAL_MAX ||
        login.refresh_token.length > SOURCE_CREDENTIAL_MAX)
        return fail(error, "the source's credential is over 16 KiB long");
    if (!(source->kind == SOURCE_OAUTH_REFRESH ? login.refresh_token : login.key).length)
        return fail(error, "the source's credential is empty");
    if (source->kind == SOURCE_GITHUB_APP)
        return jwt_check_key(login.key, error);
    return (http_is_field_value(login.key) && http_is_field_value(login.refresh_token)) ||
           fail(error, "the source's credential has more than one line, or a control character");
}
