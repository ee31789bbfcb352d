/* The decision on rules with `countries` and `asns`. */
#include "tests/unit/outcomes.h"

TEST(a_geographic_allow_needs_each_fact_known_and_listed)
{
    static const struct written_rule rules[] = {
        {"allow", "{host: c.test, countries: [de, FR]}"},
        {"allow", "{host: n.test, asns: [64500, AS4200000000]}"},
        {"allow", "{host: both.test, country: DE, asn: 64500}"},
        {"allow", "{host: either.test, country: DE}"},
        {"allow", "{host: either.test, asn: 64500}"},
        {"allow", "{host: 11.0.0.0/8, country: DE}"},
        {"allow", "{host: t.test:22, tunnel: true, country: DE}"},
    };
    static const struct row rows[] = {
        {"GET https://c.test/", "allow"},
        {"GET https://c.test/", "allow", "11.0.0.1", .place = {"DE"}},
        {"GET https://c.test/", "allow", "2600::1", .place = {"FR", 7}},
        {"GET https://c.test/", "geo_not_allowed", "11.0.0.1", .place = {"US"}},
        {"GET https://c.test/", "geo_not_allowed", "11.0.0.1", .place = {"", 64500}},
        {"GET https://n.test/", "allow", "11.0.0.1", .place = {"", 4200000000}},
        {"GET https://n.test/", "geo_not_allowed", "11.0.0.1", .place = {"DE", 64501}},
        {"GET https://n.test/", "geo_not_allowed", "11.0.0.1", .place = {"DE"}},
        {"GET https://both.test/", "allow", "11.0.0.1", .place = {"DE", 64500}},
        {"GET https://both.test/", "geo_not_allowed", "11.0.0.1", .place = {"DE", 64501}},
        {"GET https://both.test/", "geo_not_allowed", "11.0.0.1", .place = {"US", 64500}},
        {"GET https://either.test/", "allow", "11.0.0.1", .place = {"US", 64500}},
        {"GET https://either.test/", "allow", "11.0.0.1", .place = {"DE"}},
        {"GET https://11.0.0.1/", "allow", .place = {"DE"}},
        {"GET https://11.0.0.1/", "geo_not_allowed"},
        {"CONNECT t.test:22", "allow tunnel", "11.0.0.1", .place = {"DE"}},
        {"CONNECT t.test:22", "geo_not_allowed", "11.0.0.1", .place = {"US"}},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(a_geographic_deny_or_ask_also_matches_what_cannot_be_placed)
{
    static const struct written_rule rules[] = {
        {"allow", "'*.test'"},
        {"deny", "{host: c.test, country: US}"},
        {"deny", "{host: both.test, country: US, asn: 64500}"},
        {"ask", "{host: held.test, country: US}"},
        {"ask", "{host: only.held.test, country: US}"},
    };
    static const struct row rows[] = {
        {"GET https://c.test/", "allow"},
        {"GET https://c.test/", "allow", "11.0.0.1", .place = {"DE"}},
        {"GET https://c.test/", "denied_by_rule", "11.0.0.1", .place = {"US"}},
        {"GET https://c.test/", "denied_by_rule", "11.0.0.1"},
        {"GET https://both.test/", "denied_by_rule", "11.0.0.1", .place = {"US"}},
        {"GET https://both.test/", "allow", "11.0.0.1", .place = {"US", 64501}},
        {"GET https://both.test/", "allow", "11.0.0.1", .place = {"DE"}},
        {"GET https://held.test/", "approval_required so far"},
        {"GET https://held.test/", "allow", "11.0.0.1", .place = {"DE"}},
        {"GET https://held.test/", "approval_required", "11.0.0.1", .place = {"US"}},
        {"GET https://held.test/", "approval_required", "11.0.0.1"},
        {"GET https://only.held.test/", "geo_not_allowed", "11.0.0.1"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(a_private_address_is_in_no_country)
{
    static const struct written_rule rules[] = {
        {"allow", "{host: a.test, addresses: 10.0.0.0/8}"},
        {"allow", "{host: b.test, addresses: 10.0.0.0/8, country: DE}"},
        {"allow", "{host: c.test, country: DE}"},
        {"deny", "{host: '**', country: US}"},
    };
    static const struct row rows[] = {
        {"GET https://a.test/", "allow", "10.0.0.1"},
        {"GET https://a.test/", "allow", "10.0.0.1", .place = {"US"}},
        {"GET https://b.test/", "geo_not_allowed", "10.0.0.1", .place = {"DE"}},
        {"GET https://c.test/", "private_address", "10.0.0.1", .place = {"DE"}},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

TEST(a_secret_goes_only_where_its_own_rule_places_the_address)
{
    static const struct written_rule rules[] = {
        {"allow", "a.test"},
        {"allow", "{host: a.test, country: DE, secret: key}"},
    };
    static const struct row rows[] = {
        {"GET https://a.test/", "allow key", "11.0.0.1", .place = {"DE"}},
        {"GET https://a.test/", "allow", "11.0.0.1", .place = {"US"}},
        {"GET https://a.test/", "allow", "11.0.0.1"},
    };
    EXPECT_IN_ANY_ORDER(rules, rows);
}

int run_geo_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_geographic_allow_needs_each_fact_known_and_listed),
        cmocka_unit_test(a_geographic_deny_or_ask_also_matches_what_cannot_be_placed),
        cmocka_unit_test(a_private_address_is_in_no_country),
        cmocka_unit_test(a_secret_goes_only_where_its_own_rule_places_the_address),
    };
    return cmocka_run_group_tests_name("geo", tests, NULL, NULL);
}
