/* The variables that a sandbox needs, as a JSON object of strings. */
#pragma once

#include "cli/command.h"

/* A short digest of each placeholder, by which `doctor` and `secret import` know it from a key. */
#define PLACEHOLDERS_VARIABLE "ECLUSA_PLACEHOLDERS"

/* Names the proxy where the usual variables do not, for `eclusa doctor` and `eclusa connect`. */
#define PROXY_VARIABLE "ECLUSA_PROXY"

#define JAVA_VARIABLE "JAVA_TOOL_OPTIONS"

/* Those that name the CA's bundle. The list ends with NULL. */
extern const char *const bundle_variables[];

/* Whether eclusa sets this variable itself, or no shell could do without it. */
bool environment_reserves(const char *name);

void environment_set(json_t *variables, const char *name, const char *value);

/* `sandbox` is NULL where no password is needed. */
void environment_add_proxy(json_t *variables, const struct authority *proxy,
                           const struct sandbox *sandbox);

/* `keystore` may be NULL. */
void environment_add_trust(json_t *variables, const char *bundle, const char *keystore);

/* For the set's own secrets, and those beneath it. */
void environment_add_placeholders(json_t *variables, const struct secrets *secrets);
bool environment_has_placeholder(const char *digests, struct slice value);
