/* How a command records a change, and puts it in force in the running instances. */
#pragma once

#include "cli/command.h"

/*
 * Posts a change to every running instance, and says which took it. Returns their replies, or NULL,
 * and sets `*all_took`.
 */
MUST_USE json_t *tell_instances(struct invocation *invocation, const char *route,
                                const json_t *body, bool *all_took);
void report_replies(const struct invocation *invocation, const json_t *replies);

/*
 * Records a change that has been made, and tells the instances. They are told even if the record
 * fails, since a rotation or a deny must never miss them. The caller releases `*replies`.
 */
enum status announce(struct invocation *invocation, struct admin_record record, const char *route,
                     const json_t *body, json_t **replies);
