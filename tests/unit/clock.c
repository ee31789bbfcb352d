#include "common/clock.h"
#include "tests/unit/unit.h"

TEST(times_are_read_in_any_zone_and_written_in_utc)
{
    static const struct {
        const char *text, *utc;
        bool whole_day;
    } rows[] = {
        {"1970-01-01", "1970-01-01T00:00:00.000Z", true},
        {"2028-02-29", "2028-02-29T00:00:00.000Z", true},
        {"2027-03-31T09:30:00Z", "2027-03-31T09:30:00.000Z", false},
        {"2027-03-31t09:30:00.007z", "2027-03-31T09:30:00.007Z", false},
        {"2027-03-31T09:30:00.123456789Z", "2027-03-31T09:30:00.123Z", false},
        {"2027-03-31 09:30", "2027-03-31T09:30:00.000Z", false},
        {"2027-03-31T01:00:00+05:30", "2027-03-30T19:30:00.000Z", false},
        {"2027-12-31 23:00:00 -0800", "2028-01-01T07:00:00.000Z", false},
        {"9999-12-31T23:59:59Z", "9999-12-31T23:59:59.000Z", false},
    };
    for (EACH(row, rows)) {
        int64_t time = 0;
        bool whole_day = false;
        struct error error;
        SCOPED_BUFFER(out);
        expect(row->text, clock_parse(slice_of(row->text), &time, &whole_day, &error));
        expect(row->text, whole_day == row->whole_day);
        clock_format(&out, time);
        expect_text(row->text, buffer_slice(&out), row->utc);
    }
}

TEST(time_counts_milliseconds_since_1970)
{
    SCOPED_BUFFER(out);
    clock_format(&out, 1000000000042);
    assert_string_equal(buffer_string(&out), "2001-09-09T01:46:40.042Z");
}

TEST(impossible_and_ambiguous_dates_are_refused)
{
    static const char *const rows[] = {
        "",
        "tomorrow",
        "01/02/2027",
        "27-03-31",
        "2027-02-29",
        "2027-04-31",
        "2027-13-01",
        "2027-00-10",
        "2027-01-00",
        "2027-03-31T",
        "2027-03-31T24:00:00Z",
        "2027-03-31T09:60:00Z",
        "2027-03-31T09:30:00 CET",
        "2027-03-31T09:30:00Zx",
    };
    for (EACH(row, rows)) {
        int64_t time;
        bool whole_day;
        struct error error;
        expect(*row, !clock_parse(slice_of(*row), &time, &whole_day, &error));
        expect(*row, strstr(error.message, "write it as 2027-03-31"));
    }
}

TEST(a_duration_is_positive_and_has_a_known_unit)
{
    static const struct {
        const char *text;
        int64_t length; /* 0 if refused */
    } rows[] = {
        {"250ms", 250},    {"1.5s", 1500},  {"30", 30000},     {"5m", 300000},
        {"5 min", 300000}, {"2H", 7200000}, {"7d", 604800000}, {"0.25", 250},
        {"", 0},           {"0", 0},        {"-1s", 0},        {"s", 0},
        {"1,5s", 0},       {"1h30m", 0},    {"3 weeks", 0},    {"99999999999999999999d", 0},
    };
    for (EACH(row, rows)) {
        int64_t length = 0;
        struct error error;
        bool read = duration_parse(slice_of(row->text), &length, &error);
        expect(row->text, row->length ? read && length == row->length : !read);
    }
}

TEST(a_duration_can_be_read_again_in_milliseconds)
{
    static const char *const texts[] = {"30d", "2147483647.999d"};
    for (EACH(text, texts)) {
        int64_t length = 0, again = 0;
        struct error error;
        expect(*text, duration_parse(slice_of(*text), &length, &error));
        CLEANUP(string_free) char *written = string_format("%lldms", (long long)length);
        expect(*text, duration_parse(slice_of(written), &again, &error) && again == length);
    }
}

int run_clock_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_are_read_in_any_zone_and_written_in_utc),
        cmocka_unit_test(time_counts_milliseconds_since_1970),
        cmocka_unit_test(impossible_and_ambiguous_dates_are_refused),
        cmocka_unit_test(a_duration_is_positive_and_has_a_known_unit),
        cmocka_unit_test(a_duration_can_be_read_again_in_milliseconds),
    };
    return cmocka_run_group_tests_name("clock", tests, NULL, NULL);
}
