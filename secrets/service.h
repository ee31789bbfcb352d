/* The services that `secret set` knows by name: where each takes its key, and the key's shape. */
#pragma once

#include "common/host.h"
#include "secrets/form.h"

#define SERVICE_LIST_MAX 10
#define AWS_SERVICE "aws"

struct service_host {
    const char *pattern;
    const char *basic_user; /* NULL: the service's form */
};

/* A second kind of token that a service takes, in another way. It is known by its prefix. */
struct token_kind {
    const char *prefix, *header, *variables;
};

/* Each list ends at its first NULL. */
struct service {
    const char *name;
    struct service_host hosts[SERVICE_LIST_MAX]; /* none, if each customer has its own */

    /* Its form is one of these. With none, each secret must be given its own. */
    const char *header, *basic_user;
    bool signs;

    const char *git_user;  /* git's own requests take Basic with this user, on any of its hosts */
    const char *variables; /* separated by commas */

    /* Some clients check a token's shape before they will send it. NULL if it has none. */
    const char *token_prefix;
    size_t token_length;
    struct token_kind other_kind;

    /* Everywhere else, besides Authorization, that the service would take someone's key. */
    const char *other_headers[SERVICE_LIST_MAX];
    const char *query_keys[SERVICE_LIST_MAX];
};

extern const struct service services[];
extern const size_t service_count;

const struct service *service_named(struct slice name);
const struct service *service_at(const struct host *host);
