/*
 * Asks a source for its value. All of this blocks, for up to the source's time-out. No error quotes
 * what a source said, as that may hold a secret.
 */
#pragma once

#include "secrets/source.h"

#define SOURCE_REPLY_MAX MIB

/* One HTTP request, and its reply. */
struct source_call {
    struct slice url;
    struct buffer headers; /* whole lines, with a NUL after each */
    struct buffer body;    /* it is a GET if this is empty */
    int64_t timeout;

    long status;
    struct buffer reply;
};

/* How this process reaches the world. */
struct fetcher {
    bool (*call)(struct source_call *call, struct error *error); /* NULL for a local source */
    bool (*is_safe)(const char *path); /* from sandboxes; NULL if nothing is known of any */
};

struct fetched {
    struct buffer value;
    int64_t expires;             /* 0 if it never does */
    struct buffer refresh_token; /* a new one, which can come even with a failure */
};

/* Free the result in any case. */
MUST_USE bool source_fetch(const struct source *source, struct source_login login,
                           const struct fetcher *fetcher, struct fetched *fetched,
                           struct error *error);
void fetched_free(struct fetched *fetched);

/* Finds what can be seen to be wrong with a login without asking anyone. */
MUST_USE bool source_check_login(const struct source *source, struct source_login login,
                                 struct error *error);

/* Appends "&name=value", as a form has it. */
void form_data_add(struct buffer *form, const char *name, struct slice value);

/*
 * fetch_local.c: these append all that the command prints, or the file holds. `input` is a
 * descriptor for the command's stdin, or -1.
 */
MUST_USE bool command_run(const struct source *source, const struct fetcher *fetcher, int input,
                          struct buffer *output, struct error *error);
MUST_USE bool fetch_file(const struct source *source, struct buffer *output, struct error *error);

/* Appends the credential that the source's `key_file` holds now. */
MUST_USE bool fetch_key(const struct source *source, struct buffer *key, struct error *error);
