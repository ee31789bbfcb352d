#include "common/alert_kind.h"

static const struct alert_kind_info kinds[ALERT_KIND_COUNT] = {
    [ALERT_METADATA] = {"metadata_attempt", "An attempt to reach cloud metadata"},
    [ALERT_REFUSALS] = {"refusal_burst", "A burst of refusals"},
    [ALERT_LIMIT] = {"limit_reached", "A limit was reached"},
    [ALERT_ECHO] = {"masked_echo", "A reply repeated a secret, which was masked"},
    [ALERT_SOURCE] = {"source_failing", "A secret's source fails"},
    [ALERT_APPROVAL] = {"approval_waiting", "A request waits for approval", .urgent = true},
    [ALERT_PAUSED] = {"sandbox_paused", "The policy paused a sandbox", .urgent = true},
    [ALERT_TEST] = {"test", "A test", .urgent = true},
};

const struct alert_kind_info *alert_kind_info(enum alert_kind kind)
{
    return &kinds[kind];
}
