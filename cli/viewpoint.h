/* Where a sandbox of the registry finds the proxy and the CA, and so what its environment is. */
#pragma once

#include "cli/command.h"

/* How a sandbox sees the host. Each may be NULL. */
struct viewpoint {
    const char *proxy_host, *ca_path, *java_ca_path;
};

MUST_USE bool viewpoint_check(const struct viewpoint *viewpoint, struct error *error);

/* All that a sandbox of the registry needs. The home is unlocked. NULL is failure. */
MUST_USE json_t *environment_of(struct invocation *invocation, struct sandbox *sandbox,
                                const struct viewpoint *viewpoint);
