/* A policy's `pause_on`: the events that pause a sandbox. Files and profiles only add to them. */
#pragma once

#include "common/alert_kind.h"
#include "policy/image.h"
#include "policy/yaml.h"

struct pause_trigger {
    uint32_t profile;
    enum alert_kind kind;
    struct span file;
    uint32_t line;
};

/* `list` is the key's value, or NULL. */
MUST_USE bool pause_triggers_read(struct draft *draft, const struct node *list, struct span file,
                                  uint32_t profile, struct error *error);

/* The first item that pauses the profile's sandboxes on such an event. NULL if none does. */
const struct pause_trigger *policy_pauses_on(const struct policy *policy, uint32_t profile,
                                             enum alert_kind kind);
