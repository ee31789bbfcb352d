#include "secrets/inject.h"

#include "common/text.h"
#include "common/wire.h"
#include "secrets/value.h"

#define SCHEME_LENGTH_MAX 20

/* The most fields that a signature adds, besides Authorization. */
#define SIGNATURE_FIELDS 3

/* Beside a placeholder in Basic, text this long could be someone's token rather than a name. */
#define TOKEN_LENGTH_MIN 24

/* A granted secret that is in the store and bound to the host. */
struct candidate {
    const struct secret *secret;
    const struct service *service;
    struct form form;
    bool shared; /* it is not the sandbox's own */
    bool picked; /* the request holds its placeholder */
    bool placed; /* its value is in the outgoing head */
};

struct injector {
    struct candidate candidates[GRANTS_MAX];
    size_t count;
    const struct service *host_service;
    const struct grant *unusable; /* the first grant that is required, and has no candidate */

    bool any_picked;
    bool foreign; /* the request holds a credential that is not a placeholder */
};

static bool is_git_request(struct slice target)
{
    struct slice path = target_path(target);
    return !slice_starts_with(path, SLICE("/api/")) &&
           (slice_ends_with(path, SLICE("/info/refs")) ||
            slice_ends_with(path, SLICE("/git-upload-pack")) ||
            slice_ends_with(path, SLICE("/git-receive-pack")) ||
            slice_contains(path, SLICE("/info/lfs/")) ||
            slice_contains(path, SLICE("/gitlab-lfs/")));
}

static void gather(struct injector *injector, const struct secrets *secrets,
                   const struct grants *grants, const struct host *host, struct slice target)
{
    *injector = (struct injector){.host_service = service_at(host)};
    for (const struct grant *grant = grants->items; grant < grants->items + grants->count;
         grant++) {
        const struct secret *secret = secrets_find(secrets, grant->secret);
        const struct binding *binding = secret ? secret_binding(secret, host) : NULL;
        if (!binding) {
            if (!grant->optional && !injector->unusable)
                injector->unusable = grant;
            continue;
        }
        struct form form = binding->form;
        const struct service *service =
            service_named(form.kind == FORM_AWS ? SLICE(AWS_SERVICE) : secret->service);
        if (service && service->git_user && form.kind != FORM_BASIC && is_git_request(target))
            form = (struct form){FORM_BASIC, slice_of(service->git_user)};
        bool shared = secrets->beneath && secrets_find(secrets->beneath, secret->name) == secret;
        injector->candidates[injector->count++] = (struct candidate){
            .secret = secret, .service = service, .form = form, .shared = shared};
    }
}

static bool list_has(const char *const list[SERVICE_LIST_MAX], struct slice name)
{
    for (size_t i = 0; i < SERVICE_LIST_MAX && list[i]; i++)
        if (field_name_equal(name, slice_of(list[i])))
            return true;
    return false;
}

/* Whether the origin would look for this candidate's kind of credential in the header. */
static bool takes_header(const struct candidate *candidate, struct slice name)
{
    return field_name_equal(name, SLICE("Authorization")) ||
           field_name_equal(name, form_header_name(candidate->form)) ||
           (candidate->service && list_has(candidate->service->other_headers, name));
}

static bool is_credential_header(const struct injector *injector, struct slice name)
{
    for (size_t i = 0; i < injector->count; i++)
        if (takes_header(&injector->candidates[i], name))
            return true;
    return field_name_equal(name, SLICE("Authorization")) ||
           (injector->host_service && list_has(injector->host_service->other_headers, name));
}

static bool takes_key(const struct candidate *candidate, struct slice name)
{
    return (candidate->form.kind == FORM_QUERY && field_name_equal(name, candidate->form.text)) ||
           (candidate->service && list_has(candidate->service->query_keys, name));
}

static bool is_credential_key(const struct injector *injector, struct slice name)
{
    for (size_t i = 0; i < injector->count; i++)
        if (takes_key(&injector->candidates[i], name))
            return true;
    return injector->host_service && list_has(injector->host_service->query_keys, name);
}

/* Reads "name=value" as loosely as any origin does: decoded, divided at ";", "name[]" as "name". */
static bool is_credential_parameter(const struct injector *injector, struct slice parameter)
{
    struct slice piece;
    while (slice_next(&parameter, ';', &piece)) {
        SCOPED_BUFFER(decoded);
        text_decode_percent(&decoded, slice_first(piece, slice_find(piece, '=')));
        struct slice name = buffer_slice(&decoded);
        if (is_credential_key(injector, slice_trim(slice_first(name, slice_find(name, '[')))))
            return true;
    }
    return false;
}

/* The candidate whose placeholder stands anywhere in a credential, inside Basic too. */
static struct candidate *find_named(struct injector *injector, struct slice credential)
{
    SCOPED_BUFFER(pair);
    if (http_decode_basic(credential, &pair))
        credential = buffer_slice(&pair);
    for (size_t i = 0; i < injector->count; i++)
        if (slice_contains(credential, injector->candidates[i].secret->placeholder))
            return &injector->candidates[i];
    return NULL;
}

/* A presigned URL is made to be handed on, so it is someone else's whichever key it names. */
static struct candidate *find_named_in_query(struct injector *injector, struct slice parameter)
{
    struct candidate *named = find_named(injector, parameter);
    return named && named->form.kind != FORM_AWS ? named : NULL;
}

static bool could_be_token(const struct candidate *candidate, struct slice text)
{
    return text.length >= TOKEN_LENGTH_MIN && !slice_has(text, '@') &&
           !slice_contains(text, candidate->secret->placeholder) &&
           !(candidate->form.kind == FORM_BASIC && slice_equal(text, candidate->form.text));
}

/* Some services take a key from either half of a Basic pair. */
static bool hides_token(const struct candidate *candidate, struct slice credential)
{
    SCOPED_BUFFER(pair);
    struct slice user, password;
    if (!http_decode_basic(credential, &pair))
        return false;
    slice_cut(buffer_slice(&pair), ':', &user, &password);
    return could_be_token(candidate, user) || could_be_token(candidate, password);
}

static void note_credential(struct injector *injector, struct candidate *named,
                            struct slice credential)
{
    if (named)
        named->picked = injector->any_picked = true;
    if (named ? hides_token(named, credential) : credential.length > 0)
        injector->foreign = true;
}

static void survey(struct injector *injector, const struct head *request)
{
    for (size_t i = 0; i < request->count; i++)
        if (is_credential_header(injector, request->fields[i].name))
            note_credential(injector, find_named(injector, request->fields[i].value),
                            request->fields[i].value);

    struct slice query = target_query(request->url.target), parameter;
    while (slice_next(&query, '&', &parameter))
        if (is_credential_parameter(injector, parameter))
            note_credential(injector, find_named_in_query(injector, parameter), parameter);
}

static bool swap_in_basic(const struct candidate *candidate, struct slice pair, struct buffer *out)
{
    struct slice user, password, placeholder = candidate->secret->placeholder;
    slice_cut(pair, ':', &user, &password);
    bool in_user = slice_equal(user, placeholder);
    if (in_user == slice_equal(password, placeholder) ||
        slice_contains(in_user ? password : user, placeholder))
        return false;
    struct slice value = secret_value(candidate->secret);
    form_render_basic(in_user ? value : user, in_user ? password : value, out);
    return true;
}

/*
 * Swaps the value for the placeholder and keeps the client's scheme, if the header holds nothing
 * more than that. Anything else in it could be a second credential.
 */
static bool swap(const struct candidate *candidate, struct slice header, struct buffer *out)
{
    if (candidate->form.kind == FORM_AWS)
        return false; /* its value never travels */
    SCOPED_BUFFER(pair);
    if (http_decode_basic(header, &pair))
        return !hides_token(candidate, header) &&
               swap_in_basic(candidate, buffer_slice(&pair), out);

    struct slice before = header;
    if (!slice_chop(&before, candidate->secret->placeholder))
        return false;
    struct slice scheme = slice_trim(before);
    if (before.length && (scheme.length == before.length || scheme.length > SCHEME_LENGTH_MAX ||
                          !slice_is_made_of(scheme, "-")))
        return false;
    buffer_add(out, before);
    buffer_add(out, secret_value(candidate->secret));
    return true;
}

static bool has_field(const struct head *head, struct slice name, bool secret_only)
{
    for (size_t i = 0; i < head->count; i++)
        if ((head->fields[i].secret || !secret_only) &&
            field_name_equal(head->fields[i].name, name))
            return true;
    return false;
}

static void note_placed(struct injection *injection, struct candidate *candidate)
{
    if (candidate->placed)
        return;
    candidate->placed = true;
    injection->took_shared |= candidate->shared;
    if (candidate->form.kind != FORM_AWS) /* `add_signature` notes each of its keys */
        wire_put(&injection->sent, secret_value(candidate->secret));
    if (buffer_length(&injection->names))
        buffer_add_char(&injection->names, ',');
    else
        injection->version = candidate->secret->version;
    buffer_add(&injection->names, candidate->secret->name);
}

/* Adds a field for the bytes from `start` on. `settle_values` gives it its address. */
static void add_secret_field(struct injection *injection, struct candidate *candidate,
                             struct slice name, size_t start)
{
    struct slice value = {NULL, buffer_length(&injection->values) - start};
    head_add(injection->head, (struct field){.name = name, .value = value, .secret = true});
    note_placed(injection, candidate);
}

/* Ends the target with what must stand before one more parameter. */
static void begin_parameter(struct buffer *target)
{
    buffer_add_char(target, slice_has(buffer_slice(target), '?') ? '&' : '?');
}

/* False if the target has that key already. */
static bool add_secret_parameter(struct injection *injection, struct candidate *candidate)
{
    struct slice query = target_query(buffer_slice(&injection->target)), parameter;
    while (slice_next(&query, '&', &parameter))
        if (slice_equal(slice_first(parameter, slice_find(parameter, '=')), candidate->form.text))
            return false;
    begin_parameter(&injection->target);
    form_render(candidate->form, secret_value(candidate->secret), &injection->target);
    injection->head->url.target = buffer_slice(&injection->target);
    injection->head->secret_target = true;
    note_placed(injection, candidate);
    return true;
}

static void settle_values(struct injection *injection)
{
    const char *next = injection->values.data;
    for (size_t i = 0; i < injection->head->count; i++) {
        struct field *field = &injection->head->fields[i];
        if (field->secret) {
            field->value.data = next;
            next += field->value.length;
        }
    }
}

static void copy_fields(struct injector *injector, const struct head *request, bool keep_foreign,
                        struct injection *injection)
{
    for (const struct field *field = request->fields; field < request->fields + request->count;
         field++) {
        if (!is_credential_header(injector, field->name)) {
            head_add(injection->head, *field);
            continue;
        }
        struct candidate *named = find_named(injector, field->value);
        size_t start = buffer_length(&injection->values);
        if (!named) {
            if (keep_foreign && field->value.length)
                head_add(injection->head, *field);
        } else if ((slice_is_nocase(field->name, "Authorization") ||
                    slice_equal_nocase(field->name, form_header_name(named->form))) &&
                   !has_field(injection->head, field->name, true) &&
                   swap(named, field->value, &injection->values)) {
            add_secret_field(injection, named, field->name, start);
        }
    }
}

static void copy_target(struct injector *injector, struct slice target, bool keep_foreign,
                        struct injection *injection)
{
    struct slice query = target_query(target), parameter;
    buffer_add(&injection->target, slice_first(target, slice_find(target, '?')));
    while (slice_next(&query, '&', &parameter)) {
        if (is_credential_parameter(injector, parameter)) {
            struct candidate *named = find_named_in_query(injector, parameter);
            /* On a clash it stays due, and `add_remaining` meets the same clash. */
            if (named && named->form.kind == FORM_QUERY && !named->placed)
                add_secret_parameter(injection, named);
            if (named || !keep_foreign)
                continue;
        }
        begin_parameter(&injection->target);
        buffer_add(&injection->target, parameter);
    }
    injection->head->url.target = buffer_slice(&injection->target);
}

static bool is_due(const struct injector *injector, const struct candidate *candidate,
                   bool keep_foreign)
{
    return injector->any_picked ? candidate->picked : !(keep_foreign && injector->foreign);
}

/* Adds, in its own form, each secret that is due and was not swapped in. False on a clash. */
static bool add_remaining(struct injector *injector, bool keep_foreign, struct injection *injection)
{
    for (size_t i = 0; i < injector->count; i++) {
        struct candidate *candidate = &injector->candidates[i];
        if (!is_due(injector, candidate, keep_foreign) || candidate->placed ||
            candidate->form.kind == FORM_AWS)
            continue;
        if (candidate->form.kind == FORM_QUERY) {
            if (!add_secret_parameter(injection, candidate))
                return false;
            continue;
        }
        struct slice name = form_header_name(candidate->form);
        if (has_field(injection->head, name, false))
            return false;
        size_t start = buffer_length(&injection->values);
        form_render(candidate->form, secret_value(candidate->secret), &injection->values);
        add_secret_field(injection, candidate, name, start);
    }
    return true;
}

static enum reason refuse_clash(const struct host *host, struct error *error)
{
    error_set(error,
              "Several credentials for %s would go in the same place. Send the "
              "placeholder, from `eclusa env`, of the one to use.",
              host->name);
    return REASON_SECRET_AMBIGUOUS;
}

static void replace_field(struct injection *injection, struct candidate *candidate,
                          const char *name, struct slice value)
{
    struct head *head = injection->head;
    for (size_t i = head->count; i-- > 0;)
        if (!head->fields[i].secret && slice_is_nocase(head->fields[i].name, name))
            head_remove(head, i);
    size_t start = buffer_length(&injection->values);
    buffer_add(&injection->values, value);
    add_secret_field(injection, candidate, slice_of(name), start);
}

static void add_signature(struct injection *injection, struct candidate *candidate,
                          const struct sigv4 *sigv4, const struct aws_keys *keys)
{
    for (enum aws_part part = 0; part < AWS_PART_COUNT; part++)
        wire_put(&injection->sent, buffer_slice(&keys->parts[part]));

    struct slice token = buffer_slice(&keys->parts[AWS_SESSION_TOKEN]);
    replace_field(injection, candidate, SIGV4_DATE, slice_of(sigv4->time));
    if (sigv4->needs_payload)
        replace_field(injection, candidate, SIGV4_PAYLOAD, slice_of(sigv4->payload.text));
    if (token.length)
        replace_field(injection, candidate, SIGV4_TOKEN, token);
    settle_values(injection);

    SECRET_BUFFER(authorization);
    sigv4_sign(sigv4, keys, injection->head, &authorization);
    replace_field(injection, candidate, "Authorization", buffer_slice(&authorization));
}

/* A request that the client did not sign names no region or service, and goes on unsigned. */
static enum reason sign(struct candidate *candidate, const struct host *host,
                        const struct head *request, const struct body_hash *body,
                        struct injection *injection, struct error *error)
{
    struct sigv4 sigv4;
    enum sigv4_reading reading = sigv4_read(request, &sigv4, error);
    if (reading == SIGV4_ABSENT && !candidate->picked)
        return REASON_NONE;
    if (reading == SIGV4_ABSENT)
        error_set(error, "AWS keys are only for Signature Version 4. Set the client's "
                         "signature_version to v4, or to s3v4 for S3.");
    if (reading != SIGV4_READ)
        return REASON_BAD_REQUEST;
    if (has_field(injection->head, SLICE("Authorization"), false))
        return refuse_clash(host, error);

    if (!*sigv4.payload.text && !body) {
        error_set(error, "The secrets changed while the request was under way. Send it again.");
        return REASON_SECRET_MISSING;
    }
    if (!*sigv4.payload.text)
        sigv4.payload = *body;
    CLEANUP(aws_keys_free) struct aws_keys keys;
    if (!aws_keys_read(secret_value(candidate->secret), &keys, error)) {
        error_set(error, "The secret %.*s does not hold AWS keys. The operator can set it again.",
                  SLICE_ARGS(candidate->secret->name));
        return REASON_SECRET_MISSING;
    }
    add_signature(injection, candidate, &sigv4, &keys);
    return REASON_NONE;
}

static bool is_due_to_sign(const struct injector *injector, size_t index,
                           const struct grants *grants)
{
    const struct candidate *candidate = &injector->candidates[index];
    return candidate->form.kind == FORM_AWS &&
           is_due(injector, candidate, grants->own_credential == OWN_CREDENTIAL_KEEP);
}

bool inject_needs_body(const struct secrets *secrets, const struct grants *grants,
                       const struct host *host, const struct head *request)
{
    struct sigv4 sigv4;
    struct error unused; /* `inject` will say it */
    if (!grants->count || request->body == BODY_NONE ||
        sigv4_read(request, &sigv4, &unused) != SIGV4_READ || *sigv4.payload.text)
        return false;

    struct injector injector;
    gather(&injector, secrets, grants, host, request->url.target);
    survey(&injector, request);
    for (size_t i = 0; i < injector.count; i++)
        if (is_due_to_sign(&injector, i, grants))
            return true;
    return false;
}

static enum reason refuse_unusable(const struct secrets *secrets, struct slice name,
                                   const struct host *host, struct error *error)
{
    if (secrets_find(secrets, name)) {
        error_set(error,
                  "The secret %.*s is not bound to %s. The operator can see where it may go with "
                  "`eclusa secret ls`.",
                  SLICE_ARGS(name), host->name);
        return REASON_SECRET_NOT_BOUND;
    }
    error_set(error,
              "The secret %.*s is not in the store. The operator can add it with "
              "`eclusa secret set %.*s%s%s`.",
              SLICE_ARGS(name), SLICE_ARGS(name), service_named(name) ? "" : " --host ",
              service_named(name) ? "" : host->name);
    return REASON_SECRET_MISSING;
}

/* The first that the request needs, and that has no value to give. */
static const struct secret *find_unavailable(const struct injector *injector, bool keep_foreign)
{
    for (size_t i = 0; i < injector->count; i++) {
        const struct candidate *candidate = &injector->candidates[i];
        if (is_due(injector, candidate, keep_foreign) &&
            !secret_is_usable(candidate->secret, clock_wall()))
            return candidate->secret;
    }
    return NULL;
}

enum reason inject(const struct secrets *secrets, const struct grants *grants,
                   const struct host *host, const struct head *request,
                   const struct body_hash *body, struct injection *injection, struct error *error)
{
    *injection =
        (struct injection){.values.secret = true, .target.secret = true, .sent.secret = true};
    if (!grants->count)
        return REASON_NONE;

    struct injector injector;
    gather(&injector, secrets, grants, host, request->url.target);
    survey(&injector, request);
    if (injector.unusable && !injector.any_picked)
        return refuse_unusable(secrets, injector.unusable->secret, host, error);
    if (injector.foreign && grants->own_credential == OWN_CREDENTIAL_DENY) {
        error_set(error,
                  "The request to %s carries a credential of its own, which the egress "
                  "policy refuses. Send the placeholder from `eclusa env`, or none.",
                  host->name);
        return REASON_OWN_CREDENTIAL;
    }
    if (!injector.count)
        return REASON_NONE;

    bool keep_foreign = grants->own_credential == OWN_CREDENTIAL_KEEP;
    const struct secret *unavailable = find_unavailable(&injector, keep_foreign);
    if (unavailable) {
        error_set(error,
                  "The secret %.*s has expired, or its source has not given a value. The operator "
                  "can see why with `eclusa status`.",
                  SLICE_ARGS(unavailable->name));
        return REASON_SECRET_UNAVAILABLE;
    }
    injection->head = head_derive(request, request->count + injector.count + SIGNATURE_FIELDS);
    copy_fields(&injector, request, keep_foreign, injection);
    copy_target(&injector, request->url.target, keep_foreign, injection);
    enum reason reason =
        add_remaining(&injector, keep_foreign, injection) ? REASON_NONE : refuse_clash(host, error);
    /* A signature covers the rest, so it comes last. */
    for (size_t i = 0; i < injector.count && !reason; i++)
        if (is_due_to_sign(&injector, i, grants))
            reason = sign(&injector.candidates[i], host, request, body, injection, error);
    if (reason)
        injection_free(injection);
    else
        settle_values(injection);
    return reason;
}

void inject_clean_trailers(const struct secrets *secrets, const struct grants *grants,
                           const struct host *host, struct head *trailers)
{
    if (!grants->count || grants->own_credential == OWN_CREDENTIAL_KEEP)
        return;
    struct injector injector;
    gather(&injector, secrets, grants, host, SLICE("/"));
    for (size_t i = trailers->count; i-- > 0;)
        if (is_credential_header(&injector, trailers->fields[i].name))
            head_remove(trailers, i);
}

void injection_forget_head(struct injection *injection)
{
    head_free(TAKE(injection->head));
    buffer_free(&injection->values);
    buffer_free(&injection->target);
    buffer_free(&injection->sent);
}

void injection_free(struct injection *injection)
{
    injection_forget_head(injection);
    buffer_free(&injection->names);
}
