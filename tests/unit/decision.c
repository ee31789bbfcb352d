#include "common/clock.h"
#include "tests/unit/outcomes.h"

TEST(an_empty_policy_denies_everything)
{
    static const char *const texts[] = {"", "version: 1", "allow: []", "allow:", "deny: [b.test]"};
    for (EACH(text, texts)) {
        CLEANUP(policy_release_at) struct policy *policy = a_policy(*text);
        expect_outcome(policy, &(struct row){"GET https://a.test/", "not_allowed"});
        expect_outcome(policy, &(struct row){"CONNECT a.test:443", "not_allowed"});
    }
}

TEST(deny_wins_over_ask_and_ask_over_allow)
{
    static const struct written_rule rules[] = {
        {"allow", "'**.a.test'"},    {"allow", "x.deny.a.test"}, {"allow", "x.ask.a.test"},
        {"ask", "'*.ask.a.test'"},   {"ask", "x.deny.a.test"},   {"ask", "b.test"},
        {"deny", "'*.deny.a.test'"},
    };
    static const struct row rows[] = {
        {"GET https://x.a.test/", "allow"},
        {"GET https://x.ask.a.test/", "approval_required"},
        {"GET https://b.test/", "approval_required"},
        {"GET https://X.DENY.a.test./", "denied_by_rule"},
        {"CONNECT x.deny.a.test:443", "denied_by_rule"},
        {"CONNECT b.test:443", "allow"},
        {"GET https://a.test/", "not_allowed"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(no_port_means_the_webs_for_allow_and_every_port_for_deny)
{
    static const struct written_rule rules[] = {
        {"allow", "web.test"},       {"allow", "one.test:3000"}, {"allow", "span.test:8000-8100"},
        {"allow", "'*.any.test:*'"}, {"deny", "no.any.test"},    {"deny", "ssh.any.test:22"},
        {"ask", "ask.any.test"},
    };
    static const struct row rows[] = {
        {"GET http://web.test/", "allow"},
        {"GET https://web.test/", "allow"},
        {"GET https://web.test:81/", "not_allowed"},
        {"GET https://one.test:3000/", "allow"},
        {"GET https://one.test:3001/", "not_allowed"},
        {"GET https://one.test/", "not_allowed"},
        {"GET http://span.test:7999/", "not_allowed"},
        {"GET http://span.test:8000/", "allow"},
        {"GET http://span.test:8100/", "allow"},
        {"GET http://span.test:8101/", "not_allowed"},
        {"CONNECT a.any.test:1", "allow"},
        {"CONNECT a.any.test:65535", "allow"},
        {"CONNECT no.any.test:65535", "denied_by_rule"},
        {"CONNECT ssh.any.test:22", "denied_by_rule"},
        {"CONNECT ssh.any.test:23", "allow"},
        {"GET https://ask.any.test/", "approval_required"},
        {"GET https://ask.any.test:8443/", "allow"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

static const struct written_rule method_rules[] = {
    {"allow", "{host: read.test, methods: [get, HEAD]}"},
    {"allow", "{host: write.test, method: POST}"},
    {"allow", "{host: write.test, method: PATCH}"},
    {"allow", "{host: socket.test, method: WEBSOCKET}"},
    {"allow", "all.test"},
    {"deny", "{host: all.test, method: DELETE}"},
    {"ask", "{host: all.test, method: PUT}"},
};

TEST(methods_add_up_and_trace_never_passes)
{
    static const struct row rows[] = {
        {"GET https://read.test/", "allow"},
        {"POST https://read.test/", "method_not_allowed"},
        {"POST https://write.test/", "allow"},
        {"PATCH https://write.test/", "allow"},
        {"QUERY https://all.test/", "allow"},
        {"delete https://all.test/", "denied_by_rule"},
        {"TRACE https://all.test/", "method_not_allowed"},
        {"track https://all.test/", "method_not_allowed"},
    };
    EXPECT_IN_ANY_ORDER(method_rules, rows);
}

TEST(a_method_override_must_pass_too)
{
    static const struct row rows[] = {
        {"GET https://read.test/\nX-HTTP-Method-Override: HEAD", "allow"},
        {"GET https://read.test/\nX-HTTP-Method-Override: DELETE", "method_not_allowed"},
        {"GET https://read.test/\nx-http-method: DELETE", "method_not_allowed"},
        {"GET https://read.test/\nX_Method_Override: DELETE", "method_not_allowed"},
        {"GET https://read.test/\nX-HTTP-Method: GET, DELETE", "method_not_allowed"},
        {"GET https://read.test/\nX-HTTP-Method: GET\r\nX-HTTP-Method: PUT", "method_not_allowed"},
        {"POST https://read.test/\nX-HTTP-Method: GET", "method_not_allowed"},
        {"POST https://write.test/\nX-HTTP-Method: PATCH", "allow"},
        {"POST https://all.test/\nX-HTTP-Method: delete", "denied_by_rule"},
        {"POST https://all.test/\nX-HTTP-Method: PUT", "approval_required"},
        {"POST https://all.test/\nX-HTTP-Method: TRACE", "method_not_allowed"},
        {"POST https://all.test/\nX-HTTP-Method: \"DELETE\"", "bad_request"},
        {"POST https://all.test/\nX-HTTP-Method: A, B, C, DELETE", "bad_request"},
    };
    EXPECT_IN_ANY_ORDER(method_rules, rows);
}

TEST(a_get_with_a_body_counts_as_post)
{
    static const struct row rows[] = {
        {"GET https://read.test/\nContent-Length: 0", "allow"},
        {"GET https://read.test/\nContent-Length: 1", "method_not_allowed"},
        {"get https://read.test/\nContent-Length: 1", "method_not_allowed"},
        {"HEAD https://read.test/\nTransfer-Encoding: chunked", "method_not_allowed"},
        {"GET https://write.test/\nContent-Length: 1", "allow"},
    };
    EXPECT_IN_ANY_ORDER(method_rules, rows);
}

TEST(a_websocket_is_a_method_of_its_own)
{
    static const struct row rows[] = {
        {"GET https://read.test/\nUpgrade: h2c, WebSocket", "method_not_allowed"},
        {"GET https://socket.test/\nUpgrade: websocket", "allow"},
        {"GET https://socket.test/", "method_not_allowed"},
        {"GET https://all.test/\nUpgrade: websocket", "allow"},
    };
    EXPECT_IN_ANY_ORDER(method_rules, rows);
}

TEST(an_allow_needs_both_readings_of_a_path_and_a_deny_either)
{
    static const struct written_rule rules[] = {
        {"allow", "{host: a.test, paths: [/v1/**, /one/*, /Caf%C3%A9]}"},
        {"allow", "b.test"},
        {"deny", "{host: b.test, paths: [/Admin/**, /o/*/acl]}"},
        {"ask", "{host: b.test, path: /billing}"},
    };
    static const struct row rows[] = {
        {"GET https://a.test/v1", "allow"},
        {"GET https://a.test/%761/a%2Fb", "allow"},
        {"GET https://a.test/one/a?x=/../b", "allow"},
        {"GET https://a.test/Caf%c3%a9", "allow"},
        {"GET https://a.test/V1/a", "path_not_allowed"},
        {"GET https://a.test//v1/a", "path_not_allowed"},
        {"GET https://a.test/one/a%2Fb", "path_not_allowed"},
        {"GET https://a.test?/v1", "path_not_allowed"},
        {"GET https://a.test/v1/%2e%2e/x", "ambiguous_path"},
        {"GET https://b.test/a/../b", "ambiguous_path"},
        {"GET https://b.test/@scope%2fpkg", "allow"},
        {"GET https://b.test/administer", "allow"},
        {"GET https://b.test//ADMIN;x/", "denied_by_rule"},
        {"GET https://b.test/./%2561dmin\\x", "denied_by_rule"},
        {"GET https://b.test/o/a%2Fb/acl", "denied_by_rule"},
        {"GET https://b.test/Billing/", "approval_required"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(two_rules_share_the_readings_of_a_path_only_if_they_grant_the_same)
{
    static const struct written_rule rules[] = {
        {"allow", "{host: '*.test', path: /*, secret: key}"},
        {"allow", "{host: same.test, path: /*/*, secret: key}"},
        {"allow", "{host: other.test, path: /*/*, secret: other}"},
        {"allow", "{host: optional.test, path: /*/*, secret: key, optional: true}"},
        {"allow", "{host: mask.test, path: /*/*, secret: key, mask: false}"},
        {"allow", "{host: keep.test, path: /*/*, secret: key, own_credential: keep}"},
        {"allow", "{host: away.test, path: /*/*, secret: key, addresses: 12.0.0.0/8}"},
    };
    static const struct row rows[] = {
        {"GET https://same.test/a%2Fb", "allow key"},
        {"GET https://other.test/a%2Fb", "path_not_allowed"},
        {"GET https://optional.test/a%2Fb", "path_not_allowed"},
        {"GET https://mask.test/a%2Fb", "path_not_allowed"},
        {"GET https://keep.test/a%2Fb", "path_not_allowed"},
        {"GET https://away.test/a%2Fb", "path_not_allowed", "11.0.0.1"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(any_number_of_rules_for_one_reading_do_not_allow_a_path)
{
    SCOPED_BUFFER(text);
    buffer_add_string(&text, "allow:\n");
    for (int i = 0; i < 2 * GRANTS_MAX; i++)
        buffer_printf(&text, "  - {host: a.test, path: /*, secret: key%d}\n", i);
    CLEANUP(policy_release_at) struct policy *policy = a_policy(buffer_string(&text));
    expect_outcome(policy, &(struct row){"GET https://a.test/a%2Fb", "path_not_allowed"});
}

TEST(a_deny_also_reads_a_path_with_its_parameters_dropped_first)
{
    static const struct written_rule rules[] = {{"allow", "a.test"},
                                                {"deny", "{host: a.test, paths: [/a/b, /c]}"}};
    static const struct row rows[] = {
        {"GET https://a.test/a;x%2Fy/b", "denied_by_rule"},
        {"GET https://a.test/a;x%2Fy/d", "allow"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(a_rule_holds_until_it_expires)
{
    static const struct written_rule rules[] = {
        {"allow", "{host: day.test, expires: 2027-03-31}"},
        {"allow", "{host: hour.test, expires: '2027-03-31T12:00:00+02:00'}"},
        {"allow", "a.test"},
        {"allow", "{host: a.test, secret: key, expires: 2027-04-30}"},
        {"deny", "{host: a.test, expires: 2027-03-31}"},
    };
    static const struct row rows[] = {
        {"GET https://day.test/", "allow", .time = "2027-03-31T23:59:59.999Z"},
        {"GET https://day.test/", "rule_expired", .time = "2027-04-01"},
        {"CONNECT day.test:443", "rule_expired", .time = "2027-04-01"},
        {"GET https://hour.test/", "allow", .time = "2027-03-31T09:59:59.999Z"},
        {"GET https://hour.test/", "rule_expired", .time = "2027-03-31T10:00:00Z"},
        {"GET https://a.test/", "denied_by_rule", .time = "2027-03-31"},
        {"GET https://a.test/", "allow key", .time = "2027-04-01"},
        {"GET https://a.test/", "allow", .time = "2027-05-01"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(the_next_expiry_is_the_first_after_now)
{
    CLEANUP(policy_release_at)
    struct policy *policy = a_policy(
        "allow: {host: a.test, expires: 1970-01-05}\ndeny: {host: b.test, expires: 1970-01-02}");
    assert_int_equal(policy_next_expiry(policy, 0), 2 * DAY);
    assert_int_equal(policy_next_expiry(policy, 2 * DAY), 5 * DAY);
    assert_int_equal(policy_next_expiry(policy, 5 * DAY), NEVER);
}

TEST(a_profile_is_the_common_rules_and_its_own)
{
    CLEANUP(policy_release_at)
    struct policy *policy = a_policy("allow: [all.test]\n"
                                     "deny: [never.test]\n"
                                     "profiles:\n"
                                     "  default: {allow: [default.test]}\n"
                                     "  wide: {allow: [wide.test, never.test]}\n"
                                     "  narrow: {deny: [all.test]}\n");
    static const struct row rows[] = {
        {"GET https://all.test/", "allow"},
        {"GET https://default.test/", "allow"},
        {"GET https://wide.test/", "not_allowed"},
        {"GET https://all.test/", "allow", .profile = "wide"},
        {"GET https://wide.test/", "allow", .profile = "wide"},
        {"GET https://default.test/", "not_allowed", .profile = "wide"},
        {"GET https://never.test/", "denied_by_rule", .profile = "wide"},
        {"GET https://all.test/", "denied_by_rule", .profile = "narrow"},
    };
    for (EACH(row, rows))
        expect_outcome(policy, row);
}

TEST(secrets_come_only_from_matching_rules_of_the_winning_kind)
{
    static const struct written_rule rules[] = {
        {"allow", "{host: a.test, method: POST}"},
        {"allow", "{host: a.test, methods: [GET, DELETE], secret: read}"},
        {"allow", "{host: a.test, method: GET, path: /both, secret: more}"},
        {"ask", "{host: a.test, method: DELETE, secret: admin}"},
        {"deny", "{host: a.test, path: /no}"},
        {"allow", "b.test"},
        {"allow", "{host: b.test, secret: key}"},
    };
    static const struct row rows[] = {
        {"GET https://a.test/", "allow read"},
        {"GET https://a.test/both", "allow more read"},
        {"POST https://a.test/", "allow"},
        {"GET https://a.test/\nX-HTTP-Method: POST", "secret_ambiguous"},
        {"DELETE https://a.test/", "approval_required admin"},
        {"GET https://a.test/no", "denied_by_rule"},
        {"GET http://b.test/", "allow"},
        {"GET http://b.test:443/", "allow"},
        {"GET https://b.test/", "allow key"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(a_rule_with_a_secret_allows_no_plain_http)
{
    static const struct written_rule rules[] = {{"allow", "{host: a.test, secret: key}"}};
    static const struct row rows[] = {
        {"GET http://a.test/", "not_allowed"},
        {"GET http://a.test:443/", "not_allowed"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(the_strictest_of_a_secrets_options_holds)
{
    static const struct written_rule rules[] = {
        {"allow", "{host: a.test, secret: key, optional: true, own_credential: keep}"},
        {"allow", "{host: a.test, path: /b/**, secret: key, optional: true}"},
        {"allow", "{host: a.test, path: /b/c, secret: key, own_credential: deny}"},
    };
    static const struct row rows[] = {
        {"GET https://a.test/", "allow key? keep"},
        {"GET https://a.test/b", "allow key?"},
        {"GET https://a.test/b/c", "allow key deny"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(too_many_secrets_are_refused_rather_than_some_dropped)
{
    SCOPED_BUFFER(text);
    buffer_add_string(&text, "allow:\n");
    for (int i = 0; i <= GRANTS_MAX; i++)
        buffer_printf(&text, "  - {host: a.test, secret: key%d}\n", i);
    CLEANUP(policy_release_at) struct policy *policy = a_policy(buffer_string(&text));
    expect_outcome(policy, &(struct row){"GET https://a.test/", "secret_ambiguous"});
}

TEST(a_tunnel_is_inspected_when_another_rule_needs_to_see_inside)
{
    static const struct written_rule rules[] = {
        {"allow", "{hosts: ['*.t.test:443', '*.t.test:22'], tunnel: true}"},
        {"allow", "{host: read.t.test, method: GET}"},
        {"allow", "{host: key.t.test, secret: key}"},
        {"deny", "{host: path.t.test, path: /admin}"},
        {"ask", "{host: method.t.test, method: PUT}"},
        {"deny", "{host: old.t.test, path: /admin, expires: 2020-01-01}"},
        {"ask", "ask.t.test"},
        {"deny", "no.t.test"},
    };
    static const struct row rows[] = {
        {"CONNECT a.t.test:22", "allow tunnel"},
        {"CONNECT read.t.test:443", "allow tunnel"},
        {"CONNECT key.t.test:443", "allow"},
        {"CONNECT key.t.test:22", "allow tunnel"},
        {"CONNECT path.t.test:22", "allow"},
        {"CONNECT method.t.test:443", "allow"},
        {"CONNECT old.t.test:443", "allow tunnel", .time = "2021-01-01"},
        {"CONNECT ask.t.test:443", "approval_required tunnel"},
        {"CONNECT no.t.test:22", "denied_by_rule"},
        {"GET https://path.t.test/", "allow"},
        {"GET https://path.t.test/admin", "denied_by_rule"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(a_private_address_opens_only_to_the_rule_that_names_it)
{
    static const struct written_rule rules[] = {
        {"allow", "'**.web.test'"},
        {"allow", "{host: in.web.test, method: GET, addresses: 10.20.0.0/16}"},
        {"allow", "{host: corp.test, addresses: [10.20.0.0/16, 11.0.0.0/8]}"},
        {"allow", "{host: wide.test, addresses: [0.0.0.0/0, '::/0']}"},
        {"allow", "10.30.0.0/16"},
    };
    static const struct row rows[] = {
        {"GET https://a.web.test/", "allow", "11.0.0.1"},
        {"GET https://a.web.test/", "private_address", "10.20.0.1"},
        {"GET https://a.web.test/", "private_address", "10.30.0.1"},
        {"GET https://in.web.test/", "allow", "10.20.0.1"},
        {"POST https://in.web.test/", "private_address", "10.20.0.1"},
        {"GET https://corp.test/", "allow"},
        {"GET https://corp.test/", "allow", "11.0.0.1"},
        {"GET https://corp.test/", "private_address", "10.21.0.1"},
        {"GET https://corp.test/", "address_not_allowed", "12.0.0.1"},
        {"GET https://wide.test/", "allow", "12.0.0.1"},
        {"GET https://wide.test/", "private_address", "10.20.0.1"},
        {"GET https://wide.test/", "private_address", "::1"},
        {"GET https://10.30.0.1/", "allow"},
        {"GET https://other.test/", "not_allowed", "10.30.0.1"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(names_never_match_literals_and_a_wide_range_opens_nothing_private)
{
    static const struct written_rule rules[] = {{"allow", "'**'"}, {"allow", "10.0.0.0/7"}};
    static const struct row rows[] = {
        {"GET https://12.0.0.1/", "not_allowed"},
        {"GET https://[2600::1]/", "not_allowed"},
        {"GET https://11.0.0.1/", "allow"},
        {"GET https://10.0.0.1/", "private_address"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(metadata_and_listeners_never_open)
{
    static const struct written_rule rules[] = {
        {"allow", "'**'"},
        {"allow", "169.254.0.0/16"},
        {"allow", "'127.0.0.1:*'"},
        {"allow", "{host: 'a.test:*', addresses: ['fc00::/7', 100.64.0.0/10, 127.0.0.0/8]}"},
    };
    static const struct row rows[] = {
        {"GET http://169.254.1.1/", "allow"},
        {"GET http://169.254.169.254/", "metadata_address"},
        {"GET http://Metadata.Google.Internal./", "metadata_address"},
        {"GET http://a.test/", "metadata_address", "fd00:ec2::254"},
        {"GET http://a.test/", "metadata_address", "100.100.100.200"},
        {"GET http://b.test/", "metadata_address", "168.63.129.16"},
        {"CONNECT 127.0.0.1:3129", "allow"},
        {"CONNECT 127.0.0.1:3128", "private_address"},
        {"CONNECT a.test:3128", "private_address", "127.0.0.1"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(a_denied_range_drops_the_answers_of_any_name)
{
    static const struct written_rule rules[] = {
        {"allow", "'**'"},
        {"allow", "11.0.0.0/8"},
        {"deny", "11.1.0.0/16"},
        {"deny", "{host: b.test, addresses: 12.0.0.0/8}"},
    };
    static const struct row rows[] = {
        {"GET https://a.test/", "allow", "11.2.0.1"},
        {"GET https://a.test/", "denied_by_rule", "11.1.0.1"},
        {"GET https://a.test/", "denied_by_rule", "64:ff9b::11.1.0.1"},
        {"GET https://[::ffff:11.1.0.1]/", "denied_by_rule"},
        {"GET https://b.test/", "allow"},
        {"GET https://b.test/", "denied_by_rule", "12.0.0.1"},
        {"GET https://a.test/", "allow", "12.0.0.1"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(a_denied_get_stays_denied_with_a_body_or_an_upgrade)
{
    static const struct written_rule rules[] = {{"allow", "a.test"},
                                                {"deny", "{host: a.test, method: GET}"}};
    static const struct row rows[] = {
        {"POST https://a.test/\nContent-Length: 1", "allow"},
        {"GET https://a.test/\nContent-Length: 1", "denied_by_rule"},
        {"GET https://a.test/\nUpgrade: websocket", "denied_by_rule"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(a_held_name_is_looked_up_only_if_its_address_could_free_it)
{
    static const struct written_rule rules[] = {
        {"allow", "'*.a.test'"},
        {"ask", "always.a.test"},
        {"ask", "{hosts: [some.a.test, b.test], addresses: 11.0.0.0/8}"},
    };
    static const struct row rows[] = {
        {"GET https://always.a.test/", "approval_required"},
        {"GET https://b.test/", "approval_required"},
        {"GET https://some.a.test/", "approval_required so far"},
        {"GET https://some.a.test/", "approval_required", "11.0.0.1"},
        {"GET https://some.a.test/", "allow", "12.0.0.1"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(each_of_many_rules_is_found)
{
    SCOPED_BUFFER(text);
    buffer_add_string(&text, "allow:\n");
    for (int i = 0; i < 2000; i += 2)
        buffer_printf(&text, i % 4 ? "  - a.h%d.test\n" : "  - '*.h%d.test'\n", i);
    CLEANUP(policy_release_at) struct policy *policy = a_policy(buffer_string(&text));
    for (int i = 0; i < 2000; i++) {
        CLEANUP(string_free) char *request = string_format("GET https://a.h%d.test/", i);
        expect_outcome(policy, &(struct row){request, i % 2 ? "not_allowed" : "allow"});
    }
}

TEST(each_of_many_ranges_is_found_whatever_its_length)
{
    SCOPED_BUFFER(text);
    buffer_add_string(&text, "allow: [a.test]\ndeny:\n");
    for (unsigned bits = 16; bits <= 32; bits++)
        buffer_printf(&text, "  - 8.%u.0.0/%u\n  - 2600:%u::/%u\n", bits, bits, bits, 4 * bits);
    CLEANUP(policy_release_at) struct policy *policy = a_policy(buffer_string(&text));

    static const char *const forms[][2] = {
        {"8.", ".0.0"}, {"2600:", "::"}, {"64:ff9b::8.", ".0.0"}};
    for (unsigned bits = 15; bits <= 33; bits++) {
        for (size_t i = 0; i < COUNT_OF(forms); i++) {
            CLEANUP(string_free)
            char *address = string_format("%s%u%s", forms[i][0], bits, forms[i][1]);
            const char *outcome = bits < 16 || bits > 32 ? "allow" : "denied_by_rule";
            expect_outcome(policy, &(struct row){"GET https://a.test/", outcome, address});
        }
    }
}

int run_decision_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_policy_denies_everything),
        cmocka_unit_test(deny_wins_over_ask_and_ask_over_allow),
        cmocka_unit_test(no_port_means_the_webs_for_allow_and_every_port_for_deny),
        cmocka_unit_test(methods_add_up_and_trace_never_passes),
        cmocka_unit_test(a_method_override_must_pass_too),
        cmocka_unit_test(a_get_with_a_body_counts_as_post),
        cmocka_unit_test(a_websocket_is_a_method_of_its_own),
        cmocka_unit_test(an_allow_needs_both_readings_of_a_path_and_a_deny_either),
        cmocka_unit_test(two_rules_share_the_readings_of_a_path_only_if_they_grant_the_same),
        cmocka_unit_test(any_number_of_rules_for_one_reading_do_not_allow_a_path),
        cmocka_unit_test(a_deny_also_reads_a_path_with_its_parameters_dropped_first),
        cmocka_unit_test(a_rule_holds_until_it_expires),
        cmocka_unit_test(the_next_expiry_is_the_first_after_now),
        cmocka_unit_test(a_profile_is_the_common_rules_and_its_own),
        cmocka_unit_test(secrets_come_only_from_matching_rules_of_the_winning_kind),
        cmocka_unit_test(a_rule_with_a_secret_allows_no_plain_http),
        cmocka_unit_test(the_strictest_of_a_secrets_options_holds),
        cmocka_unit_test(too_many_secrets_are_refused_rather_than_some_dropped),
        cmocka_unit_test(a_tunnel_is_inspected_when_another_rule_needs_to_see_inside),
        cmocka_unit_test(a_private_address_opens_only_to_the_rule_that_names_it),
        cmocka_unit_test(names_never_match_literals_and_a_wide_range_opens_nothing_private),
        cmocka_unit_test(metadata_and_listeners_never_open),
        cmocka_unit_test(a_denied_range_drops_the_answers_of_any_name),
        cmocka_unit_test(a_denied_get_stays_denied_with_a_body_or_an_upgrade),
        cmocka_unit_test(a_held_name_is_looked_up_only_if_its_address_could_free_it),
        cmocka_unit_test(each_of_many_rules_is_found),
        cmocka_unit_test(each_of_many_ranges_is_found_whatever_its_length),
    };
    return cmocka_run_group_tests_name("decision", tests, NULL, NULL);
}
