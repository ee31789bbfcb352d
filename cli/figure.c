#include "cli/figure.h"

#include "common/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

struct figure figure_of(const char *format, ...)
{
    struct figure figure;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(figure.text, sizeof figure.text, format, arguments);
    va_end(arguments);
    return figure;
}

/* In thousands, as a policy's limits are. */
static struct figure scaled(double value, const char *unit)
{
    const char *prefix = "kMGTPE";
    if (value < 999.5)
        return figure_of("%.0f%s", value, unit);
    for (value /= 1000; value >= 999.5 && prefix[1]; prefix++)
        value /= 1000;
    return figure_of("%.*f%c%s", value < 9.95, value, *prefix, unit);
}

struct figure figure_of_count(double count)
{
    return scaled(count, "");
}

struct figure figure_of_rate(double rate)
{
    return rate > 0 && rate < 99.95 ? figure_of("%.1f", rate) : scaled(rate, "");
}

struct figure figure_of_bytes(double bytes)
{
    return scaled(bytes, "B");
}

struct figure figure_of_time(int64_t time)
{
    struct tm parts = {0};
    localtime_r(&(time_t){time / SECOND}, &parts);
    return figure_of("%02d:%02d:%02d", parts.tm_hour, parts.tm_min, parts.tm_sec);
}

struct figure figure_of_duration(int64_t duration)
{
    if (duration < SECOND)
        return figure_of("%dms", (int)duration);
    if (duration < 2 * MINUTE)
        return figure_of("%.*fs", duration < 10 * SECOND, (double)duration / SECOND);
    return duration < 2 * HOUR ? figure_of("%lldm", (long long)(duration / MINUTE))
                               : figure_of("%lldh", (long long)(duration / HOUR));
}
