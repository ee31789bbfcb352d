/*
 * The keeper: the process that holds the keys and the files. It never parses a sandbox's bytes and
 * never waits, and it starts, informs and replaces the workers that do the proxying.
 */
#pragma once

#include "proxy/keeper/alert_settings.h"
#include "proxy/keeper/audit_rotation.h"
#include "proxy/keeper/home.h"
#include "proxy/keeper/listener.h"
#include "sandbox/sandbox.h"

struct strings {
    const char **items;
    size_t count;
};

/* What makes an instance the private proxy of one `eclusa run`. */
struct run_settings {
    struct sandbox *sandbox; /* its only one, which it takes over and never stores */
    const char *name;        /* the same as that one's */
    struct buffer listeners; /* of struct listener, opened in the sandbox's own network */
    struct buffer roots;     /* in PEM, those of ours that its command trusts */
    const char *supplement;  /* to the policy, or NULL */
    const char *command, *directory;
    bool (*is_out_of_reach)(const struct run_settings *, const char *path); /* of the command */
    bool sees_key_directory; /* so it would see a file that replaced the master key's */
    dev_t terminal;          /* that the command can read, or 0 */
    int lifeline; /* it writes a byte here once it has started, and stops when this is closed */
};

struct serve_settings {
    const char *policy; /* NULL: the home's choice */
    const char *audit;  /* NULL: the home's file */
    const char *config; /* the file that declares sandboxes, or NULL */
    bool watch;         /* the policy's files */
    struct rotation rotation;
    struct strings listeners, transparent, dns, resolvers, upstream_cas, geo_dbs;
    const char *metrics; /* or NULL */
    struct alert_settings alerts;
    struct worker_settings worker;
    const struct run_settings *run; /* NULL for `serve` */

    /* For `serve`: what it does when its listeners are open, before the home is touched. */
    bool (*once_listening)(void *context, struct error *error);
    void *context;
};

/* The file that a value of --upstream-ca, "FILE" or "HOST=FILE", names. */
const char *upstream_ca_file(const char *text);

/* Serves until a signal says to stop. `home` is located, and not yet unlocked. */
MUST_USE bool keeper_run(struct home *home, struct serve_settings *settings, struct error *error);
