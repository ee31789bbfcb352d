#include "common/text.h"
#include "common/wire.h"
#include "secrets/inject.h"
#include "secrets/value.h"
#include "tests/unit/unit.h"

#define TOKEN "a-token-of-24-characters"
#define AWS_KEYS "AKIAREALREALREALREAL:real-secret-key"
#define SIGNED(id, service) \
    "Authorization: AWS4-HMAC-SHA256 Credential=" id "/20270331/eu/" service "/aws4_request"
#define SIGNED_ANEW "Authorization: AWS4-HMAC-SHA256 Credential=AKIAREALREALREALREAL"

/* The placeholder of `name` is "ph-name.", and its value "real-name" unless another is given. */
static const struct stored {
    const char *name;
    enum form_kind kind;
    const char *form, *host, *service, *value;
    int64_t expires;
} store[] = {
    {"key", FORM_HEADER, "X-Key: {}", "*.test"},
    {"bearer", FORM_HEADER, DEFAULT_HEADER, "**"},
    {"basic", FORM_BASIC, "ana", "a.test"},
    {"long", FORM_BASIC, TOKEN, "a.test"},
    {"query", FORM_QUERY, "k", "a.test"},
    {"twin", FORM_QUERY, "k", "a.test"},
    {"old", FORM_HEADER, "X-Old: {}", "a.test", .expires = 1},
    {"github", FORM_HEADER, DEFAULT_HEADER, "a.test", "github"},
    {"gitlab", FORM_BASIC, "ana", "a.test", "gitlab"},
    {"google", FORM_HEADER, "X-Goog-Api-Key: {}", "a.test", "google"},
    {"aws", FORM_AWS, "", "a.test", .value = AWS_KEYS},
    {"sts", FORM_AWS, "", "a.test", .value = AWS_KEYS ":real-session"},
    {"broken", FORM_AWS, "", "a.test"},
};

/*
 * The grants are names ("?" if optional), and perhaps "keep" or "deny". In a request and in an
 * outcome, "<user:password>" stands for its base64. The outcome is a reason code, "untouched", or
 * the target and the fields that leave.
 */
struct row {
    const char *grants, *request, *outcome;
};

static struct secrets secrets;

static void put(struct secrets *set, const struct stored *stored)
{
    CLEANUP(string_free) char *placeholder = string_format("ph-%s.", stored->name);
    CLEANUP(string_free) char *value = string_format("real-%s", stored->name);
    struct binding binding = {slice_of(stored->host), {stored->kind, slice_of(stored->form)}};
    struct secret secret = {.name = slice_of(stored->name),
                            .service = slice_of(stored->service ? stored->service : ""),
                            .placeholder = slice_of(placeholder),
                            .bindings = &binding,
                            .binding_count = 1,
                            .expires = stored->expires};
    secrets_put(set, &secret, slice_of(stored->value ? stored->value : value),
                (struct source_login){0});
}

static int fill_store(__attribute__((unused)) void **state)
{
    for (EACH(stored, store))
        put(&secrets, stored);
    return 0;
}

static int empty_store(__attribute__((unused)) void **state)
{
    secrets_clear(&secrets);
    return 0;
}

static struct grants grants_of(const char *text)
{
    struct grants grants = {.own_credential = OWN_CREDENTIAL_REPLACE};
    for (struct slice rest = slice_of(text), word; slice_next(&rest, ' ', &word);) {
        bool optional = slice_chop(&word, SLICE("?"));
        if (slice_is(word, "keep"))
            grants.own_credential = OWN_CREDENTIAL_KEEP;
        else if (slice_is(word, "deny"))
            grants.own_credential = OWN_CREDENTIAL_DENY;
        else if (word.length)
            grants.items[grants.count++] = (struct grant){word, optional};
    }
    return grants;
}

static const char *encode_pairs(const char *text, struct buffer *out)
{
    struct slice rest = slice_of(text), before, pair;
    while (slice_has(rest, '<')) {
        slice_cut(rest, '<', &before, &rest);
        slice_cut(rest, '>', &pair, &rest);
        buffer_add(out, before);
        text_add_base64(out, pair);
    }
    buffer_add(out, rest);
    return buffer_string(out);
}

/* Leaves out what depends on the clock. test_aws.py checks signatures against botocore's. */
static void describe(const struct head *head, struct buffer *out)
{
    buffer_add(out, head->url.target);
    for (const struct field *field = head->fields; field < head->fields + head->count; field++) {
        struct slice value = field->value;
        if (field->kind != FIELD_OTHER || (field->secret && slice_is(field->name, SIGV4_DATE)))
            continue;
        if (slice_starts_with(value, SLICE("AWS4-")))
            value = slice_first(value, slice_find(value, '/'));
        buffer_printf(out, "\n%.*s: %.*s", SLICE_ARGS(field->name), SLICE_ARGS(value));
    }
}

static void expect_outcome(const struct row *row, const struct body_hash *body)
{
    SCOPED_BUFFER(given);
    CLEANUP(head_free_at) struct head *request = a_request(encode_pairs(row->request, &given));
    struct grants grants = grants_of(row->grants);
    struct host host;
    struct error error;
    assert_true(host_parse(request->url.authority, &host, &error));
    CLEANUP(injection_free) struct injection injection;
    enum reason reason = inject(&secrets, &grants, &host, request, body, &injection, &error);

    SCOPED_BUFFER(outcome);
    SCOPED_BUFFER(wanted);
    if (injection.head)
        describe(injection.head, &outcome);
    else
        buffer_add_string(&outcome, reason ? reason_info(reason)->code : "untouched");
    expect_text(row->request, buffer_slice(&outcome), encode_pairs(row->outcome, &wanted));
}

#define EXPECT_OUTCOMES(rows) \
    for (EACH(row, rows))     \
    expect_outcome(row, NULL)

#define GET "GET https://a.test"
#define POST_A_BYTE "POST https://a.test/\nContent-Length: 1\r\n"

TEST(a_secret_is_added_only_if_it_is_granted_stored_bound_and_unexpired)
{
    static const struct row rows[] = {
        {"", GET "/", "untouched"},
        {"key", GET "/?a=1\nAccept: x", "/?a=1\nAccept: x\nX-Key: real-key"},
        {"basic", "GET https://b.test/", "secret_not_bound"},
        {"basic? key", "GET https://b.test/", "/\nX-Key: real-key"},
        {"basic none", "GET https://b.test/", "secret_not_bound"},
        {"none", GET "/", "secret_missing"},
        {"openai", GET "/", "secret_missing"},
        {"none?", GET "/\nAuthorization: mine", "untouched"},
        {"key none", GET "/\nX-Key: ph-key.", "/\nX-Key: real-key"},
        {"key old", GET "/", "secret_unavailable"},
        {"key old", GET "/\nX-Key: ph-key.", "/\nX-Key: real-key"},
    };
    EXPECT_OUTCOMES(rows);
}

TEST(a_clients_scheme_is_kept_only_if_it_could_not_be_a_second_credential)
{
    static const struct row rows[] = {
        {"key", GET "/\nAuthorization: token ph-key.", "/\nAuthorization: token real-key"},
        {"key", GET "/\nAuthorization: tokenph-key.", "/\nX-Key: real-key"},
        {"key", GET "/\nAuthorization: ph-key. mine", "/\nX-Key: real-key"},
        {"key", GET "/\nAuthorization: a=b ph-key.", "/\nX-Key: real-key"},
        {"key", GET "/\nAuthorization: " TOKEN " ph-key.", "/\nX-Key: real-key"},
        {"key", GET "/\nX-Key: ph-key.\r\nX-Key: ph-key.", "/\nX-Key: real-key"},
        {"github", GET "/\nCookie: ph-github.", "/\nAuthorization: Bearer real-github"},
    };
    EXPECT_OUTCOMES(rows);
}

TEST(in_basic_a_placeholder_is_swapped_only_beside_a_users_name)
{
#define BASIC(pair) "/\nAuthorization: Basic <" pair ">"
    static const struct row rows[] = {
        {"key", GET BASIC("bo:ph-key."), BASIC("bo:real-key")},
        {"key", GET BASIC("ph-key.:"), BASIC("real-key:")},
        {"key", GET BASIC(TOKEN "@a.test:ph-key."), BASIC(TOKEN "@a.test:real-key")},
        {"long", GET BASIC(TOKEN ":ph-long."), BASIC(TOKEN ":real-long")},
        {"basic", GET BASIC(TOKEN ":ph-basic."), BASIC("ana:real-basic")},
        {"key", GET BASIC("ph-key.:" TOKEN), "/\nX-Key: real-key"},
        {"key", GET BASIC("ph-key.:ph-key."), "/\nX-Key: real-key"},
        {"key", GET BASIC(TOKEN "ph-key.:ph-key."), "/\nX-Key: real-key"},
    };
    EXPECT_OUTCOMES(rows);
}

TEST(a_strangers_credential_is_replaced_kept_or_refused)
{
    static const struct row rows[] = {
        {"key", GET "/\nX_Key: mine\r\nAuthorization: mine", "/\nX-Key: real-key"},
        {"key keep", GET "/\nX-Key: mine", "/\nX-Key: mine"},
        {"key keep", GET "/\nX-Key:", "/\nX-Key: real-key"},
        {"key deny", GET "/\nX-Key: mine", "own_credential"},
        {"none? deny", GET "/\nAuthorization: mine", "own_credential"},
        {"query", GET "/?k=mine&a=1&b;%6b[]=mine", "/?a=1&k=real-query"},
        {"query keep", GET "/?k=mine", "/?k=mine"},
        {"google", GET "/?key=mine&a=1\nAccept: x",
         "/?a=1\nAccept: x\nX-Goog-Api-Key: real-google"},
        {"bearer", "GET https://github.com/?access_token=mine&a=1\nCookie: mine\r\nAccept: x",
         "/?a=1\nAccept: x\nAuthorization: Bearer real-bearer"},
    };
    EXPECT_OUTCOMES(rows);
}

TEST(secrets_that_need_the_same_place_need_a_placeholder)
{
    static const struct row rows[] = {
        {"bearer key", GET "/", "/\nAuthorization: Bearer real-bearer\nX-Key: real-key"},
        {"basic bearer", GET "/", "secret_ambiguous"},
        {"query twin", GET "/", "secret_ambiguous"},
        {"query twin", GET "/?k=ph-twin.&k=ph-twin.", "/?k=real-twin"},
        {"query twin", GET "/?k=ph-query.&k=ph-twin.", "secret_ambiguous"},
        {"key query", GET "/?k=ph-key.", "/\nX-Key: real-key"},
    };
    EXPECT_OUTCOMES(rows);
}

TEST(gits_own_requests_take_a_services_secret_in_basic)
{
#define AS_GIT(path)                                                                   \
    {                                                                                  \
        "github", GET path, path "\nAuthorization: Basic <x-access-token:real-github>" \
    }
    static const struct row rows[] = {
        AS_GIT("/a/info/refs"),
        AS_GIT("/a/git-upload-pack"),
        AS_GIT("/a/git-receive-pack"),
        AS_GIT("/a/info/lfs/locks"),
        AS_GIT("/a/gitlab-lfs/objects"),
        {"github", GET "/api/info/refs", "/api/info/refs\nAuthorization: Bearer real-github"},
        {"gitlab", GET "/a/info/refs", "/a/info/refs\nAuthorization: Basic <ana:real-gitlab>"},
    };
    EXPECT_OUTCOMES(rows);
}

TEST(aws_keys_only_sign_and_only_what_the_client_signed)
{
    static const struct row rows[] = {
        {"aws", GET "/?a=1", "/?a=1"},
        {"aws", GET "/\nX-Amz-Date: later\r\nAccept: x\r\n" SIGNED("ph-aws.", "sqs"),
         "/\nAccept: x\n" SIGNED_ANEW},
        {"sts", GET "/\n" SIGNED("ph-sts.", "s3"),
         "/\n" SIGV4_PAYLOAD ": UNSIGNED-PAYLOAD\n" SIGV4_TOKEN ": real-session\n" SIGNED_ANEW},
        {"aws keep", GET "/?X-Amz-Credential=ph-aws.", "/?X-Amz-Credential=ph-aws."},
        {"aws", GET "/\nAuthorization: Bearer ph-aws.", "bad_request"},
        {"aws", GET "/\nAuthorization: AWS4-ECDSA-P256-SHA256", "bad_request"},
        {"aws bearer", GET "/\n" SIGNED("mine", "sqs"), "secret_ambiguous"},
        {"broken", GET "/\n" SIGNED("ph-broken.", "sqs"), "secret_missing"},
    };
    EXPECT_OUTCOMES(rows);
}

TEST(a_body_is_needed_only_for_a_signature_that_lacks_its_hash)
{
    static const struct {
        const char *grants, *request;
        bool needed;
    } rows[] = {
        {"aws", POST_A_BYTE SIGNED("ph-aws.", "sqs"), true},
        {"aws", POST_A_BYTE SIGNED("ph-aws.", "s3"), false},
        {"aws", POST_A_BYTE "Accept: x", false},
        {"aws", GET "/\n" SIGNED("ph-aws.", "sqs"), false},
        {"aws keep", POST_A_BYTE SIGNED("mine", "sqs"), false},
        {"", POST_A_BYTE SIGNED("ph-aws.", "sqs"), false},
    };
    struct host host = a_host("a.test");
    for (EACH(row, rows)) {
        CLEANUP(head_free_at) struct head *request = a_request(row->request);
        struct grants grants = grants_of(row->grants);
        expect(row->request, inject_needs_body(&secrets, &grants, &host, request) == row->needed);
    }

    struct body_hash body = sigv4_hash_body(SLICE("x"));
    expect_outcome(&(struct row){"aws", rows[0].request, "/\n" SIGNED_ANEW}, &body);
    expect_outcome(&(struct row){"aws", rows[0].request, "secret_missing"}, NULL);
}

TEST(what_went_in_is_noted_for_the_record_and_the_mask)
{
    CLEANUP(secrets_clear) struct secrets own = {.beneath = &secrets};
    put(&own, &(struct stored){"key", FORM_HEADER, "X-Key: {}", "a.test", .value = "own-key"});
    static const struct {
        const char *grants, *names, *sent;
        bool took_shared;
    } rows[] = {
        {"key", "key", "own-key ", false},
        {"key sts", "key,sts", "own-key AKIAREALREALREALREAL real-secret-key real-session ", true},
    };
    CLEANUP(head_free_at) struct head *request = a_request(GET "/\n" SIGNED("mine", "sqs"));
    struct host host = a_host("a.test");
    for (EACH(row, rows)) {
        struct grants grants = grants_of(row->grants);
        struct error error;
        CLEANUP(injection_free) struct injection injection;
        assert_false(inject(&own, &grants, &host, request, NULL, &injection, &error));

        SCOPED_BUFFER(sent);
        for (struct cursor list = {buffer_slice(&injection.sent)}; cursor_has_more(&list);) {
            buffer_add(&sent, cursor_take(&list));
            buffer_add_char(&sent, ' ');
        }
        expect_text(row->grants, buffer_slice(&sent), row->sent);
        expect_text(row->grants, buffer_slice(&injection.names), row->names);
        expect(row->grants, injection.took_shared == row->took_shared);
    }
}

TEST(trailers_lose_their_credentials_where_a_head_would)
{
    static const struct row rows[] = {
        {"key", GET "/\nX-Key: mine\r\nDigest: x", "/\nDigest: x"},
        {"key keep", GET "/\nX-Key: mine", "/\nX-Key: mine"},
        {"", GET "/\nAuthorization: mine", "/\nAuthorization: mine"},
    };
    struct host host = a_host("a.test");
    for (EACH(row, rows)) {
        CLEANUP(head_free_at) struct head *trailers = a_request(row->request);
        struct grants grants = grants_of(row->grants);
        inject_clean_trailers(&secrets, &grants, &host, trailers);
        SCOPED_BUFFER(outcome);
        describe(trailers, &outcome);
        expect_text(row->grants, buffer_slice(&outcome), row->outcome);
    }
}

int run_injection_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_is_added_only_if_it_is_granted_stored_bound_and_unexpired),
        cmocka_unit_test(a_clients_scheme_is_kept_only_if_it_could_not_be_a_second_credential),
        cmocka_unit_test(in_basic_a_placeholder_is_swapped_only_beside_a_users_name),
        cmocka_unit_test(a_strangers_credential_is_replaced_kept_or_refused),
        cmocka_unit_test(secrets_that_need_the_same_place_need_a_placeholder),
        cmocka_unit_test(gits_own_requests_take_a_services_secret_in_basic),
        cmocka_unit_test(aws_keys_only_sign_and_only_what_the_client_signed),
        cmocka_unit_test(a_body_is_needed_only_for_a_signature_that_lacks_its_hash),
        cmocka_unit_test(what_went_in_is_noted_for_the_record_and_the_mask),
        cmocka_unit_test(trailers_lose_their_credentials_where_a_head_would),
    };
    return cmocka_run_group_tests_name("injection", tests, fill_store, empty_store);
}
