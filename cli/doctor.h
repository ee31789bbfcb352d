/* The checks of `eclusa doctor`. Each adds one finding or more. */
#pragma once

#include "cli/command.h"
#include "cli/proxy_client.h"

enum result {
    RESULT_OK,
    RESULT_FAILED,
    RESULT_UNCHECKED,
};

struct examination {
    const char *proxy;
    struct strings allowed, denied, direct, dns;
    int64_t patience;
    json_t *findings;
};

void doctor_note(const struct examination *examination, const char *check, enum result result,
                 const char *format, ...) PRINTF_LIKE(4, 5);

/* A target that its option has checked. */
struct authority doctor_target(const char *text, uint16_t usual_port);

/* doctor_proxy.c: "proxy", "ca", "refusal" and "allowed". */
void doctor_check_proxy(const struct examination *examination);

/* doctor_leaks.c: "route", "dns" and "keys". */
void doctor_check_leaks(const struct examination *examination);
