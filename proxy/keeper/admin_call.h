/*
 * One request on the admin socket. admin.c reads it, and a route then either responds or begins
 * something for it to wait for. Every function here returns the call's next state.
 */
#pragma once

#include "proxy/http/http1.h"
#include "proxy/keeper/state.h"

enum call_state {
    CALL_READING,
    CALL_RELOADING,
    CALL_SYNCING,   /* until the ticket is good with crew.c */
    CALL_DELEGATED, /* to the clerk */
    CALL_ENDED,
};

struct call {
    enum call_state state;
    uid_t actor;
    struct head *request;
    struct buffer body;
    json_t *arguments;
    struct revision revision;
    struct reload reload;
    uint64_t ticket;
    json_t *outcome; /* what the reply has besides the status, or NULL */
    bool ends_run, awaits_sources;
    struct errand errand;
    struct http1 http1;
    struct task task;
    struct timer timer;
    LIST_ENTRY(call) link;
};

/* The first takes `object` over. */
enum call_state call_respond(struct call *call, unsigned status, json_t *object);
enum call_state call_respond_text(struct call *call, unsigned status, struct slice json);
enum call_state call_refuse(struct call *call, unsigned status, const char *code,
                            const char *message);
enum call_state call_refuse_route(struct call *call, bool path_is_known);

/* Responds with the status and any `outcome`, once every worker has what has been broadcast. */
enum call_state call_sync_workers(struct call *call);

/* admin_routes.c and approval_routes.c. The second is for all that is under ROUTE_APPROVALS. */

enum call_state admin_route(struct call *call);
enum call_state approvals_route(struct call *call, struct slice path);
