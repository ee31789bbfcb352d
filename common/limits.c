#include "common/limits.h"

#include "common/clock.h"

#define AMOUNT_MAX ((int64_t)1000 * 1000 * 1000 * 1000 * 1000 * 1000)

static const struct {
    int64_t length;
    const char *names[3]; /* the first is the one that we write */
} periods[PERIOD_COUNT] = {
    [PERIOD_LIFE] = {NEVER},
    [PERIOD_SECOND] = {SECOND, {"s", "sec", "second"}},
    [PERIOD_MINUTE] = {MINUTE, {"min", "minute"}},
    [PERIOD_HOUR] = {HOUR, {"hour", "h", "hr"}},
    [PERIOD_DAY] = {DAY, {"day", "d"}},
    [PERIOD_WEEK] = {7 * DAY, {"week"}},
    [PERIOD_MONTH] = {30 * DAY, {"month"}},
};

/* From the largest. */
static const struct unit {
    const char *name;
    int64_t size;
} units[] = {
    {"TiB", 1LL << 40}, {"TB", 1000000000000}, {"GiB", 1 << 30},
    {"GB", 1000000000}, {"MiB", 1 << 20},      {"MB", 1000000},
    {"KiB", 1 << 10},   {"KB", 1000},          {"B", 1},
};

const char *measure_name(enum measure measure)
{
    static const char *const names[MEASURE_COUNT] = {"requests", "upload", "download",
                                                     "connections"};
    return names[measure];
}

int64_t period_length(enum period period)
{
    return periods[period].length;
}

static bool is_in_bytes(enum measure measure)
{
    return measure == MEASURE_UPLOAD || measure == MEASURE_DOWNLOAD;
}

static bool parse_period(struct slice text, enum period *period)
{
    for (*period = 0; *period < PERIOD_COUNT; ++*period)
        for (size_t i = 0; i < COUNT_OF(periods[0].names) && periods[*period].names[i]; i++)
            if (slice_is_nocase(text, periods[*period].names[i]))
                return true;
    return false;
}

/* Takes a unit off the end of the text, and returns its size. */
static int64_t chop_unit(struct slice *text)
{
    for (const struct unit *unit = units; unit < units + COUNT_OF(units); unit++) {
        if (slice_ends_with_nocase(*text, unit->name)) {
            *text = slice_trim(slice_first(*text, text->length - strlen(unit->name)));
            return unit->size;
        }
    }
    return 1;
}

/* Reads "600", or with a larger unit also "1.5". */
static bool parse_amount(struct slice text, int64_t unit, int64_t *amount)
{
    struct slice digits, decimals;
    uint64_t whole, fraction = 0;
    if (slice_cut(text, '.', &digits, &decimals) &&
        (unit == 1 || decimals.length > 3 || !slice_to_number(decimals, 999, &fraction)))
        return false;
    if (!slice_to_number(digits, (uint64_t)(AMOUNT_MAX / unit), &whole))
        return false;
    for (size_t i = decimals.length; i < 3; i++)
        fraction *= 10;
    *amount = (int64_t)whole * unit + (int64_t)fraction * unit / 1000;
    return true;
}

bool limit_parse(struct slice text, struct limit *limit, struct error *error)
{
    static const char *const examples[MEASURE_COUNT] = {
        [MEASURE_REQUESTS] = "600/min or 10000/day",
        [MEASURE_UPLOAD] = "200MB or 1GiB/hour",
        [MEASURE_DOWNLOAD] = "20GB or 1GiB/day",
        [MEASURE_CONNECTIONS] = "4096",
    };
    limit->period = PERIOD_LIFE;
    limit->most = UNLIMITED;
    if (slice_is_nocase(text, "unlimited"))
        return true;

    struct slice amount, period;
    bool has_period = slice_cut(text, '/', &amount, &period);
    amount = slice_trim(amount);
    int64_t unit = is_in_bytes(limit->measure) ? chop_unit(&amount) : 1;
    if (!parse_amount(amount, unit, &limit->most) ||
        (has_period && limit->measure == MEASURE_CONNECTIONS))
        return fail(error, "\"%.*s\" is not a limit on %s; write it as %s, or unlimited",
                    SLICE_ARGS(slice_first(text, 80)), measure_name(limit->measure),
                    examples[limit->measure]);
    return !has_period || parse_period(slice_trim(period), &limit->period) ||
           fail(error, "the period after \"/\" is one of s, min, hour, day, week and month");
}

void limit_format(struct buffer *out, struct limit limit)
{
    const struct unit *unit = &(struct unit){"", 1};
    if (is_in_bytes(limit.measure) && limit.most)
        for (unit = units; limit.most % unit->size;)
            unit++;
    buffer_printf(out, "%s: %lld%s", measure_name(limit.measure),
                  (long long)(limit.most / unit->size), unit->name);
    if (limit.period != PERIOD_LIFE)
        buffer_printf(out, "/%s", periods[limit.period].names[0]);
}

void limits_lift(struct limits *limits, enum measure measure)
{
    limits->limited[measure] = false;
    for (size_t period = 0; period < PERIOD_COUNT; period++)
        limits->most[measure][period] = UNLIMITED;
}

void limits_lower(struct limits *limits, struct limit limit)
{
    int64_t *most = &limits->most[limit.measure][limit.period];
    *most = SMALLER(*most, limit.most);
    limits->limited[limit.measure] |= limit.most != UNLIMITED;
}
