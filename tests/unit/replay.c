#include "policy/review/replay.h"

#include "common/file.h"
#include "common/json.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>

/* Logs are written with ' for ". */
#define TO(host) "'host':'" host "','port':443"
#define REQUEST(method, more) \
    "{'kind':'http','scheme':'https','method':'" method "'," TO("a.test") more "}\n"
#define GET(path) REQUEST("GET", ",'path':'" path "'")
#define CONNECT(kind, more) \
    "{'kind':'" kind "','scheme':'tcp','method':'CONNECT'," TO("a.test") more "}\n"

#define NOTHING "version: 1"
#define ALL "allow: a.test"
#define READING "allow: {host: a.test, method: GET}"
#define TUNNEL "allow: {host: a.test, tunnel: true}"

/* The outcome is "REQUESTS/SKIPPED", then "KIND COUNT METHOD URL" for each change. */
struct row {
    const char *old, *fresh, *log, *outcome;
};

static json_t *replay(const char *old, const char *fresh, const char *log, struct error *error)
{
    CLEANUP(string_free) char *text = slice_to_string(slice_of(log));
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    CLEANUP(descriptor_close) int fd = memfd_create("log", MFD_CLOEXEC);
    assert_true(file_write_all(fd, slice_of(text)));
    CLEANUP(string_free) char *path = string_format("/proc/self/fd/%d", fd);

    CLEANUP(policy_release_at) struct policy *a = policy_load_text("old", slice_of(old), error);
    CLEANUP(policy_release_at) struct policy *b = policy_load_text("new", slice_of(fresh), error);
    expect(error->message, a && b);
    const char *paths[] = {path};
    return replay_traffic(&(struct traffic_logs){paths, 1}, a, b, 0, error);
}

static const char *word(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? "-" : json_string_value(value);
}

static void expect_outcome(const struct row *row)
{
    struct error error = {""};
    json_auto_t *result = replay(row->old, row->fresh, row->log, &error);
    expect(error.message, result != NULL);

    SCOPED_BUFFER(outcome);
    const json_t *change;
    size_t i;
    buffer_printf(&outcome, "%lld/%lld", json_count(result, "requests"),
                  json_count(result, "skipped"));
    json_array_foreach(json_object_get(result, "changes"), i, change)
        buffer_printf(&outcome, ", %s %lld %s %s", word(change, "kind"),
                      json_count(change, "count"), word(change, "method"), word(change, "url"));
    expect_text(row->log, buffer_slice(&outcome), row->outcome);
}

TEST(a_replay_groups_what_would_fare_differently)
{
    static const struct row rows[] = {
        {ALL, READING, GET("/a"), "1/0"},
        {ALL, NOTHING, REQUEST("PUT", ",'path':'/c'") GET("/a") GET("/b"),
         "3/0, narrowed 2 GET https://a.test/a, narrowed 1 PUT https://a.test/c"},
        {NOTHING, "deny: a.test", GET("/a"), "1/0"},
        {"ask: a.test", ALL, GET("/a"), "1/0, widened 1 GET https://a.test/a"},
        {ALL, "allow: {host: a.test, secret: k}", GET("/"), "1/0, widened 1 GET https://a.test/"},
        {ALL, TUNNEL, GET("/"), "1/0, widened 1 GET https://a.test/"},
        {"profiles: {ci: {allow: a.test}}", ALL, REQUEST("GET", ",'path':'/','profile':'ci'"),
         "1/0, narrowed 1 GET https://a.test/"},
        {ALL, "allow: {host: a.test, country: DE, asn: 64500}",
         REQUEST("GET", ",'path':'/de','address':'8.8.8.8','country':'DE','asn':64500")
             REQUEST("GET", ",'path':'/fr','address':'8.8.8.8','country':'FR','asn':64500"),
         "2/0, narrowed 1 GET https://a.test/fr"},
    };
    for (EACH(row, rows))
        expect_outcome(row);
}

TEST(a_record_is_replayed_as_what_it_shows)
{
    static const struct row rows[] = {
        {ALL, READING, REQUEST("GET", ",'path':'/','status':101,'bytes_up':9"),
         "1/0, narrowed 1 WEBSOCKET https://a.test/"},
        {ALL, READING, REQUEST("GET", ",'path':'/','bytes_up':9"),
         "1/0, narrowed 1 POST https://a.test/"},
        {NOTHING, READING, CONNECT("http", ",'reason':'not_allowed','count':7"),
         "7/0, widened 7 - tcp://a.test:443"},
        {READING, ALL, CONNECT("http", ",'reason':'not_allowed'"), "1/0"},
        {ALL, TUNNEL, CONNECT("http", ",'reason':'not_allowed','rule':'r'"),
         "1/0, widened 1 - tcp://a.test:443"},
        {TUNNEL, ALL, CONNECT("open", ",'id':'1'") CONNECT("tunnel", ",'id':'1'"),
         "1/0, narrowed 1 - tcp://a.test:443"},
        {TUNNEL, ALL, CONNECT("open", ",'id':'1'") CONNECT("tunnel", ",'id':'2'"),
         "2/0, narrowed 2 - tcp://a.test:443"},
        {ALL, READING, REQUEST("PUT", ""), "1/0, narrowed 1 PUT https://a.test"},
        {ALL, "allow: {host: a.test, path: /a}", REQUEST("GET", ""), "0/1"},
    };
    for (EACH(row, rows))
        expect_outcome(row);
}

TEST(what_holds_no_question_is_counted_and_passed_over)
{
    static const struct row rows[] = {
        {ALL, NOTHING, "", "0/0"},
        {ALL, NOTHING, "{'kind':'admin','action':'start'}\r\n\n", "0/0"},
        {ALL, ALL, GET("/") "{'kind':'http','sch", "1/1"},
        {ALL, NOTHING, "{'kind':'http','reason':'audit_unavailable','count':40}", "0/40"},
        {ALL, NOTHING, CONNECT("http", ",'reason':'unidentified'"), "0/1"},
        {ALL, NOTHING, REQUEST("G T", "") REQUEST("GET", ",'address':'x'"), "0/2"},
    };
    for (EACH(row, rows))
        expect_outcome(row);

    SCOPED_BUFFER(log);
    add_repeated(&log, "0123456789", 100000);
    buffer_add_string(&log, "\n" GET("/"));
    expect_outcome(&(struct row){ALL, ALL, buffer_string(&log), "1/1"});
}

TEST(a_file_that_is_no_audit_log_is_an_error)
{
    static const char *const texts[] = {"allow: a.test\n", "{'level':'info'}\n", "[]", "\x1f\x8b"};
    for (EACH(text, texts)) {
        struct error error = {""};
        expect(*text, !replay(ALL, ALL, *text, &error));
        expect(*text, strstr(error.message, "is not an audit log") != NULL);
    }
}

TEST(a_change_names_both_decisions)
{
    struct error error = {""};
    json_auto_t *result =
        replay(NOTHING, "allow: {host: a.test, name: api, secret: k}", GET("/"), &error);
    CLEANUP(string_free)
    char *text = json_dumps(json_array_get(json_object_get(result, "changes"), 0), JSON_COMPACT);
    assert_string_equal(
        text, "{\"kind\":\"widened\",\"profile\":\"default\",\"method\":\"GET\","
              "\"url\":\"https://a.test/\",\"count\":1,\"before\":{\"decision\":\"deny\","
              "\"reason\":\"not_allowed\",\"rule\":null,\"secret\":null,\"tunnel\":false},"
              "\"after\":{\"decision\":\"allow\",\"reason\":null,\"rule\":\"api\","
              "\"secret\":\"k\",\"tunnel\":false}}");
}

TEST(a_flood_of_names_does_not_hide_the_commonest_change)
{
    enum {
        NAMES = 25000
    };
    SCOPED_BUFFER(log);
    for (unsigned i = 0; i < NAMES; i++)
        buffer_printf(&log, "{'kind':'http','scheme':'tcp'," TO("n%u.test") "}\n", i);
    add_repeated(&log, GET("/"), 3);

    struct error error = {""};
    json_auto_t *result = replay("allow: \"**\"", NOTHING, buffer_string(&log), &error);
    const json_t *changes = json_object_get(result, "changes");
    assert_int_equal(json_array_size(changes), REPLAY_CHANGES_MAX);
    assert_int_equal(json_count(json_array_get(changes, 0), "count"), 3);
    assert_int_equal(json_count(result, "omitted"), NAMES - (REPLAY_CHANGES_MAX - 1));
}

int run_replay_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replay_groups_what_would_fare_differently),
        cmocka_unit_test(a_record_is_replayed_as_what_it_shows),
        cmocka_unit_test(what_holds_no_question_is_counted_and_passed_over),
        cmocka_unit_test(a_file_that_is_no_audit_log_is_an_error),
        cmocka_unit_test(a_change_names_both_decisions),
        cmocka_unit_test(a_flood_of_names_does_not_hide_the_commonest_change),
    };
    return cmocka_run_group_tests_name("replay", tests, NULL, NULL);
}
