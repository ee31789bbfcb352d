/*
 * The monitor: the process that answers on the --metrics listener. Anyone who can reach that may be
 * a sandbox, so its bytes are kept from the keeper. The monitor is a fresh exec that holds no
 * secret, and all that it can say to the keeper is an empty question.
 */
#pragma once

#define MONITOR_COMMAND "internal-monitor"

enum monitor_message {
    MONITOR_LISTENER, /* from the keeper; brings the socket */
    MONITOR_QUESTION, /* to the keeper, one at a time */
    MONITOR_ANSWER,   /* for each page in turn, its status and its text */
};

enum monitor_page {
    PAGE_METRICS,
    PAGE_HEALTH,
    PAGE_READINESS,
    PAGE_COUNT
};

/* Serves until the keeper is gone. Returns the exit status. */
int monitor_main(void);
