/*
 * Keeps an account in a small file, so that it outlasts the process. Instances that share a home
 * each add what they have used since their last visit, and so learn what the others have.
 */
#pragma once

#include "sandbox/account.h"

/* An account as it was at one moment. All zeroes is before any use. */
struct usage {
    struct reading {
        int64_t opened, used;
    } readings[METER_COUNT][PERIOD_COUNT];
};

/* Any worker can write anything there. This reads it as numbers that are safe to add. */
struct reading usage_read_window(const struct window *window);

/* Fills a new account from the file, if there is one. */
MUST_USE bool usage_load(const char *path, struct account *account, struct usage *saved,
                         struct error *error);

bool usage_has_changed(const struct account *account, const struct usage *saved);

/* Never waits: if another instance has the file, it fails with errno EWOULDBLOCK. */
MUST_USE bool usage_save(const char *path, struct account *account, struct usage *saved,
                         int64_t now, struct error *error);
