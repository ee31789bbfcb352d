/*
 * The front's part once the command runs: it stands for the command towards whoever started it.
 * Signals pass in, and stops and the exit status pass out. The command uses the same terminal.
 */
#pragma once

#include "common/error.h"

#include <jansson.h>
#include <sys/types.h>

struct job {
    const char *const *arguments;
    size_t argument_count;
    json_t *variables;
    const char *directory;
    int64_t deadline;
    int init;  /* for notes */
    int proxy; /* readable once the proxy has ended */

    /* What came of it. */
    int status; /* wait(2)'s */
    bool overdue, proxy_ended;
    uint64_t signals_received; /* one bit each */
};

/* The terminal that a command of this process could read, or 0. */
dev_t job_terminal(void);

/* Returns when the command has ended. Signals stay blocked. */
MUST_USE bool job_run(struct job *job, struct error *error);

/* The status to exit with. A signal that ended the command ends us too, if it was sent to us. */
int job_exit_status(const struct job *job);
