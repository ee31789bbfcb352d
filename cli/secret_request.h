/* A secret's options, as `secret set` and the admin socket take them. */
#pragma once

#include "cli/options.h"
#include "secrets/change.h"

struct secret_request {
    const char *name, *service, *header, *basic_user, *query_key;
    struct strings hosts, variables;
    bool common_placeholder;
};

MUST_USE bool secret_request_read(const struct secret_request *request,
                                  struct secret_change *change, struct error *error);
