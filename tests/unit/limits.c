#include "common/limits.h"
#include "tests/unit/unit.h"

TEST(a_limit_is_read_in_its_usual_spellings_and_written_in_one)
{
    static const struct {
        const char *text;
        struct limit limit;
        const char *written;
    } rows[] = {
        {"600/min", {MEASURE_REQUESTS, PERIOD_MINUTE, 600}, "requests: 600/min"},
        {"10 / Second", {MEASURE_REQUESTS, PERIOD_SECOND, 10}, "requests: 10/s"},
        {"1000/h", {MEASURE_REQUESTS, PERIOD_HOUR, 1000}, "requests: 1000/hour"},
        {"5", {MEASURE_REQUESTS, PERIOD_LIFE, 5}, "requests: 5"},
        {"4096", {MEASURE_CONNECTIONS, PERIOD_LIFE, 4096}, "connections: 4096"},
        {"0", {MEASURE_UPLOAD, PERIOD_LIFE, 0}, "upload: 0"},
        {"999B", {MEASURE_UPLOAD, PERIOD_LIFE, 999}, "upload: 999B"},
        {"200 mb", {MEASURE_UPLOAD, PERIOD_LIFE, 200000000}, "upload: 200MB"},
        {"1.05kB/week", {MEASURE_UPLOAD, PERIOD_WEEK, 1050}, "upload: 1050B/week"},
        {"1.5GiB/day", {MEASURE_DOWNLOAD, PERIOD_DAY, 3LL << 29}, "download: 1536MiB/day"},
        {"2TiB/month", {MEASURE_DOWNLOAD, PERIOD_MONTH, 2LL << 40}, "download: 2TiB/month"},
    };
    for (EACH(row, rows)) {
        struct limit limit = {.measure = row->limit.measure};
        struct error error;
        SCOPED_BUFFER(out);
        expect(row->text, limit_parse(slice_of(row->text), &limit, &error));
        expect(row->text, limit.period == row->limit.period && limit.most == row->limit.most);
        limit_format(&out, limit);
        expect_text(row->text, buffer_slice(&out), row->written);
    }
}

TEST(a_limit_that_could_mean_something_else_is_refused)
{
    static const struct {
        enum measure measure;
        const char *text;
    } rows[] = {
        {MEASURE_REQUESTS, ""},
        {MEASURE_REQUESTS, "/min"},
        {MEASURE_REQUESTS, "600/"},
        {MEASURE_REQUESTS, "-1"},
        {MEASURE_REQUESTS, "1.000/day"},
        {MEASURE_REQUESTS, "1,000/day"},
        {MEASURE_REQUESTS, "1e3"},
        {MEASURE_REQUESTS, "1KB"},
        {MEASURE_REQUESTS, "10/5min"},
        {MEASURE_REQUESTS, "10/s/day"},
        {MEASURE_REQUESTS, "9223372036854775807"},
        {MEASURE_CONNECTIONS, "10/s"},
        {MEASURE_UPLOAD, "MB"},
        {MEASURE_UPLOAD, "200M"},
        {MEASURE_UPLOAD, "1.5B"},
        {MEASURE_UPLOAD, "1,5GB"},
        {MEASURE_UPLOAD, "1.2.3GB"},
        {MEASURE_DOWNLOAD, "16777216TiB"},
        {MEASURE_DOWNLOAD, "99999999999999999999GB"},
    };
    for (EACH(row, rows)) {
        struct limit limit = {.measure = row->measure};
        struct error error;
        expect(row->text, !limit_parse(slice_of(row->text), &limit, &error));
    }
}

static void lower_uploads(struct limits *limits, const char *text)
{
    struct limit limit = {.measure = MEASURE_UPLOAD};
    struct error error;
    expect(text, limit_parse(slice_of(text), &limit, &error));
    limits_lower(limits, limit);
}

TEST(the_lowest_limit_holds_for_each_period)
{
    struct limits limits;
    const int64_t *most = limits.most[MEASURE_UPLOAD];
    limits_lift(&limits, MEASURE_UPLOAD);
    lower_uploads(&limits, "unlimited");
    assert_false(limits.limited[MEASURE_UPLOAD]);

    static const char *const rows[] = {"5KB/day", "3KB/day", "4KB/day", "9KB", "Unlimited"};
    for (EACH(row, rows))
        lower_uploads(&limits, *row);

    assert_true(limits.limited[MEASURE_UPLOAD]);
    assert_int_equal(most[PERIOD_DAY], 3000);
    assert_int_equal(most[PERIOD_LIFE], 9000);
    assert_int_equal(most[PERIOD_HOUR], UNLIMITED);
}

int run_limits_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_limit_is_read_in_its_usual_spellings_and_written_in_one),
        cmocka_unit_test(a_limit_that_could_mean_something_else_is_refused),
        cmocka_unit_test(the_lowest_limit_holds_for_each_period),
    };
    return cmocka_run_group_tests_name("limits", tests, NULL, NULL);
}
