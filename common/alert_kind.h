/* What an operator is alerted to. A policy's `pause_on` names some of the same events. */
#pragma once

#include "common/base.h"

enum alert_kind {
    /* What workers see a sandbox do. These can pause it. */
    ALERT_METADATA,
    ALERT_REFUSALS,
    ALERT_LIMIT,
    ALERT_ECHO,
    ALERT_PAUSING_COUNT,

    ALERT_SOURCE = ALERT_PAUSING_COUNT,
    ALERT_APPROVAL,
    ALERT_PAUSED,
    ALERT_TEST,
    ALERT_KIND_COUNT
};

struct alert_kind_info {
    const char *name, *headline;
    bool urgent; /* someone is waiting for it, so a repeat is not held back */
};

const struct alert_kind_info *alert_kind_info(enum alert_kind kind);
