/* Numbers in a few characters, for the columns of a table. */
#pragma once

#include "common/base.h"

struct figure {
    char text[24];
};

struct figure figure_of(const char *format, ...) PRINTF_LIKE(1, 2);
struct figure figure_of_count(double count);
struct figure figure_of_rate(double rate);
struct figure figure_of_bytes(double bytes);
struct figure figure_of_time(int64_t time); /* of day, here */
struct figure figure_of_duration(int64_t duration);
