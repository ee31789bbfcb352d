/*
 * The running instances of a home. Each has an admin socket in the home's instances/ directory,
 * which only its owner can enter. It speaks HTTP and JSON; docs/operation.md has the routes.
 */
#pragma once

#include "common/json.h"
#include "proxy/keeper/home.h"
#include "sandbox/sandbox.h"

#define ROUTE_STATUS "/v1/status"
#define ROUTE_RELOAD "/v1/reload"
#define ROUTE_POLICY_EDITED "/v1/policy/edited"
#define ROUTE_RELOAD_SECRETS "/v1/secrets/reload"
#define ROUTE_RELOAD_REGISTRY "/v1/registry/reload"
#define ROUTE_RELOAD_CA "/v1/ca/reload"
#define ROUTE_RUN "/v1/run"
#define ROUTE_APPROVALS "/v1/approvals"
#define ROUTE_ALERT_TEST "/v1/alerts/test"
#define ROUTE_FEED "/v1/feed"
#define ROUTE_USAGE "/v1/usage"
#define ROUTE_SANDBOXES "/v1/sandboxes"
#define ROUTE_PAUSE_ALL "/v1/pause"
#define ROUTE_RESUME_ALL "/v1/resume"

#define WARNING_REQUEST_WAITS "a request waits: see `eclusa approval ls`"

#define INSTANCE_SOCKET_SUFFIX ".sock"
#define INSTANCE_RUN_PREFIX "run-"

/* The uid that a caller acts for. Whoever can reach the socket could write the log itself. */
#define ACTOR_FIELD "Eclusa-Actor"

/* Long enough for the largest policy to load. */
#define INSTANCE_REPLY_TIME (30 * SECOND)

/* What may be shown of a sandbox: not its password, and of its secrets only the names. */
json_t *json_sandbox(const struct sandbox *sandbox, int64_t halt);

/* Opens this process's admin socket. The caller removes `*path` when it stops, and frees it. */
MUST_USE int instance_listen(const struct home *home, bool for_run, char **path,
                             struct error *error);

/* The process id in the name of an instance's socket. */
long instance_pid(const char *socket);

/* One request to one instance. None of its functions waits. */
struct instance_call {
    int fd; /* to be polled for input; -1 while none is under way */
    int64_t began;
    struct buffer received;
};

/* `socket` is its name in the home's directory. `body` may be NULL. On failure, errno says why. */
MUST_USE bool instance_call_start(struct instance_call *call, const struct home *home,
                                  const char *socket, const char *method, const char *route,
                                  const json_t *body);

/*
 * Reads what has come. Once the call is over, closes it and returns the reply, which has `error`
 * and `message` if the instance refused, or gave no whole answer (INSTANCE_UNANSWERED).
 */
MUST_USE json_t *instance_call_finish(struct instance_call *call);
#define INSTANCE_UNANSWERED "unreachable"

void instance_call_close(struct instance_call *call);

/*
 * Makes the request of every running instance, and returns an array of their replies, each with its
 * `pid`. A reply has `error` if the instance refused or did not answer. `body` may be NULL. A
 * result of NULL is failure.
 */
MUST_USE json_t *instances_ask(const struct home *home, const char *method, const char *route,
                               const json_t *body, struct error *error);
