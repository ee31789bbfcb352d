#include "common/clock.h"

#include <time.h>

/* The same in every unit, so that what is read in days can be written in milliseconds. */
#define DURATION_MAX (DAY * INT32_MAX + DAY - 1)

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000000;
}

int64_t clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_steady(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

void clock_format(struct buffer *out, int64_t time)
{
    /* Every audit record comes here, and most share their second with the one before. */
    static time_t formatted = -1;
    static char text[40];
    time_t second = (time_t)(time / SECOND);
    struct tm parts;
    if (second != formatted && gmtime_r(&second, &parts) &&
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S.", &parts))
        formatted = second;

    buffer_add_string(out, text);
    for (int64_t place = 100; place; place /= 10)
        buffer_add_char(out, (char)('0' + time / place % 10));
    buffer_add_char(out, 'Z');
}

static bool take_digits(struct slice *text, size_t count, int max, int *value)
{
    uint64_t number;
    if (text->length < count || !slice_to_number(slice_first(*text, count), max, &number))
        return false;
    *value = (int)number;
    *text = slice_after(*text, count);
    return true;
}

/* Takes one character if it is among `choices`. */
static bool take_one_of(struct slice *text, const char *choices)
{
    if (!text->length || !slice_has(slice_of(choices), text->data[0]))
        return false;
    *text = slice_after(*text, 1);
    return true;
}

/* Takes ".5" or ".250000", if it is there, and returns it in thousandths. */
static int64_t take_fraction(struct slice *text)
{
    int64_t thousandths = 0;
    int digit;
    if (take_one_of(text, "."))
        for (int64_t place = 100; take_digits(text, 1, 9, &digit); place /= 10)
            thousandths += digit * place;
    return thousandths;
}

static bool take_date(struct slice *text, int64_t *time)
{
    int year, month, day;
    if (!take_digits(text, 4, 9999, &year) || !take_one_of(text, "-") ||
        !take_digits(text, 2, 12, &month) || !take_one_of(text, "-") ||
        !take_digits(text, 2, 31, &day))
        return false;
    struct tm parts = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *time = timegm(&parts) * SECOND;
    return year >= 1970 && parts.tm_mon == month - 1; /* timegm turns 30 February into March */
}

static bool take_time_of_day(struct slice *text, int64_t *time)
{
    int hour, minute, second = 0;
    if (!take_one_of(text, "Tt ") || !take_digits(text, 2, 23, &hour) || !take_one_of(text, ":") ||
        !take_digits(text, 2, 59, &minute) ||
        (take_one_of(text, ":") && !take_digits(text, 2, 60, &second)))
        return false;
    *time += hour * HOUR + minute * MINUTE + second * SECOND + take_fraction(text);

    *text = slice_trim(*text);
    if (!text->length || take_one_of(text, "Zz"))
        return true;
    int sign = text->data[0] == '+' ? -1 : 1;
    if (!take_one_of(text, "+-") || !take_digits(text, 2, 23, &hour))
        return false;
    take_one_of(text, ":");
    if (!take_digits(text, 2, 59, &minute))
        return false;
    *time += sign * (hour * HOUR + minute * MINUTE);
    return true;
}

void clock_describe_end(struct buffer *out, int64_t time)
{
    SCOPED_BUFFER(stamp);
    clock_format(&stamp, time % DAY ? time : time - 1);
    const char *text = buffer_string(&stamp), *hour = strchr(text, 'T');
    if (time % DAY)
        buffer_printf(out, "%.*s %.5s UTC", (int)(hour - text), text, hour + 1);
    else
        buffer_printf(out, "the end of %.*s", (int)(hour - text), text);
}

bool clock_parse(struct slice text, int64_t *time, bool *whole_day, struct error *error)
{
    struct slice rest = text;
    if (take_date(&rest, time)) {
        *whole_day = !rest.length;
        if (*whole_day || (take_time_of_day(&rest, time) && !rest.length))
            return true;
    }
    return fail(error, "\"%.*s\" is not a date; write it as 2027-03-31 or 2027-03-31T17:00:00Z",
                SLICE_ARGS(text));
}

bool duration_parse(struct slice text, int64_t *duration, struct error *error)
{
    static const struct {
        const char *name;
        int64_t length;
    } units[] = {{"ms", 1},       {"", SECOND}, {"s", SECOND}, {"m", MINUTE},
                 {"min", MINUTE}, {"h", HOUR},  {"d", DAY}};

    size_t digits = 0;
    while (digits < text.length && ascii_is_digit(text.data[digits]))
        digits++;
    uint64_t whole;
    if (slice_to_number(slice_first(text, digits), DURATION_MAX, &whole)) {
        struct slice unit = slice_after(text, digits);
        int64_t thousandths = take_fraction(&unit);
        for (size_t i = 0; i < COUNT_OF(units); i++) {
            if ((int64_t)whole > DURATION_MAX / units[i].length)
                continue;
            *duration = (int64_t)whole * units[i].length + thousandths * units[i].length / 1000;
            if (slice_is_nocase(slice_trim(unit), units[i].name) && *duration > 0)
                return true;
        }
    }
    return fail(error, "\"%.*s\" is not a length of time; write it as 500ms, 30s, 5m or 2h",
                SLICE_ARGS(text));
}
