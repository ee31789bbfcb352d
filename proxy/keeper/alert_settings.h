/* Where alerts go and how often, and the files on which that depends. */
#pragma once

#include "common/limits.h"
#include "proxy/keeper/home.h"

#define ALERT_DELIVERY_TIME (10 * SECOND)

struct alert_settings {
    struct buffer webhook; /* its URL, which is a secret; or empty */
    char *webhook_file;    /* that it came from, as an absolute path; or NULL */
    struct buffer command; /* its words, with a NUL after each; or empty */
    bool searched;         /* its program was found on the PATH */
    struct limit burst;    /* of refusals */
    int64_t interval;      /* between two alerts of one group */
};

/* Appends the files that a run must hide or lock, as entries like those of secrets/guards.h. */
void alert_guards_list(const struct alert_settings *settings, struct buffer *entries);

/* An instance keeps its list in the home while it runs, so that runs guard those files too. */
MUST_USE bool alert_guards_publish(const struct alert_settings *settings, const struct home *home,
                                   struct error *error);
void alert_guards_withdraw(void);

/* Appends the lists of all running instances. */
MUST_USE bool alert_guards_read(const struct home *home, struct buffer *entries,
                                struct error *error);
