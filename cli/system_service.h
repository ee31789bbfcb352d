/*
 * The system's service, and root's commands on it. Where it is installed, root has no home of its
 * own: a command reads the service's configuration and key, which only root can write, becomes the
 * service's user for good, and carries on as any command does. So whatever it writes is the
 * service's, and root follows no name that the service could have changed.
 */
#pragma once

#include "cli/command.h"

#define SERVICE_USER "eclusa"

/* Locates the invocation's home, which may be the service's. Either name may be NULL. */
MUST_USE bool system_service_locate(struct invocation *invocation, const struct command *command,
                                    const char *directory, const char *key_file);

/* Whether a command that is given this home, or NULL, is root's on the service. */
bool system_service_is_meant(const char *directory);

/* The configuration file for a command that was given none, or NULL. */
const char *system_service_config(const char *directory);

/* Whether this is root's command on the service. */
bool system_service_is_chosen(void);

/* Becomes its user and opens its keys. Does nothing a second time, or for any other home. */
MUST_USE bool system_service_enter(struct home *home, struct error *error);

/* The same, with a master key that is open. */
MUST_USE bool system_service_enter_with(struct home *home, struct master_key *master,
                                        struct error *error);

/* For a file that the service is to open later. The command, outside the unit, sees more. */
MUST_USE bool system_service_check_visible(const char *path, struct error *error);

/* Prints what else a person needs to know of a failure. */
void system_service_explain(const struct error *error);
