/* What a change of policy would have done to the traffic of an audit log. */
#pragma once

#include "policy/policy.h"
#include "policy/review/traffic.h"

#include <jansson.h>

#define REPLAY_CHANGES_MAX 100

/*
 * Asks both policies about each request, as at `now`, and returns an object:
 *
 *   requests  how many were asked about
 *   skipped   how many lines or requests were not: unreadable, never judged by a policy, or without
 *             the path or place that the answer turns on
 *   unplaced  how many of those lack the place
 *   changes   groups of like requests, the commonest first: {kind, profile, method, url, count,
 *             before, after}, the last two being {decision, reason, rule, secret, tunnel}
 *   omitted   how many changed requests are in none of those groups
 *
 * A secret or a tunnel that is newly granted is a widening. Every string is printable.
 */
MUST_USE json_t *replay_traffic(const struct traffic_logs *logs, const struct policy *old,
                                const struct policy *fresh, int64_t now, struct error *error);
