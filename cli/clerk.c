/* The clerk: answers the admin socket's requests about sandboxes, as docs/sandboxes.md has them. */
#include "cli/order.h"
#include "common/locked.h"
#include "common/wire.h"
#include "proxy/keeper/clerk_protocol.h"
#include "proxy/net/channel.h"

#include <sys/stat.h>

#define CREATED 201
#define METHOD_NOT_ALLOWED 405

struct reply {
    unsigned status;
    json_t *body;
};

static struct channel keeper;
static struct invocation invocation = {.quiet = true};

static struct reply refusal(unsigned status)
{
    const char *code = status == OUTCOME_INVALID      ? "bad_request"
                       : status == OUTCOME_MISSING    ? "not_found"
                       : status == METHOD_NOT_ALLOWED ? "method_not_allowed"
                       : status == OUTCOME_TAKEN      ? "conflict"
                                                      : "failed";
    return (struct reply){status, json_pack("{ss so}", "error", code, "message",
                                            json_printable(invocation.error.message))};
}

static struct reply refuse_route(unsigned status)
{
    error_set(&invocation.error, status == OUTCOME_MISSING ? "there is no such route"
                                                           : "this route takes another method");
    return refusal(status);
}

/* The reply is made first, so that nothing is left to fail once the sandbox exists. */
static struct reply create(struct slice body)
{
    CLEANUP(order_free) struct order order;
    enum outcome outcome = order_read(&order, &invocation.home, body, &invocation.error);
    if (outcome != OUTCOME_DONE)
        return refusal(outcome);
    CLEANUP(json_decref_at)
    json_t *described = registrar_describe(&invocation, order.sandbox, &order.viewpoint);
    outcome = described ? registrar_create(&invocation, order.sandbox) : OUTCOME_FAILED;
    return outcome == OUTCOME_DONE ? (struct reply){CREATED, TAKE(described)} : refusal(outcome);
}

static struct reply list(void)
{
    json_t *all = registrar_list(&invocation, NULL);
    return all ? (struct reply){OUTCOME_DONE, json_pack("{so}", "sandboxes", all)}
               : refusal(OUTCOME_FAILED);
}

static struct reply show(const char *name)
{
    if (!identifier_check(slice_of(name), "sandbox", &invocation.error))
        return refusal(OUTCOME_INVALID);
    CLEANUP(json_decref_at) json_t *found = registrar_list(&invocation, name);
    if (json_array_size(found))
        return (struct reply){OUTCOME_DONE, json_incref(json_array_get(found, 0))};
    if (found)
        error_set(&invocation.error, "there is no sandbox \"%s\"", name);
    return refusal(found ? OUTCOME_MISSING : OUTCOME_FAILED);
}

static struct reply answer_about(const char *name, struct slice method, struct slice action)
{
    if (!action.length && slice_is(method, "GET"))
        return show(name);
    if (action.length && !slice_is(action, "pause") && !slice_is(action, "resume"))
        return refuse_route(OUTCOME_MISSING);
    if (!slice_is(method, action.length ? "POST" : "DELETE"))
        return refuse_route(METHOD_NOT_ALLOWED);

    CLEANUP(string_free) char *verb = slice_to_string(action.length ? action : SLICE("rm"));
    enum outcome outcome = registrar_act(&invocation, name, verb);
    if (outcome != OUTCOME_DONE)
        return refusal(outcome);
    return action.length
               ? show(name)
               : (struct reply){outcome, json_pack("{ss ss}", "name", name, "state", "removed")};
}

static struct reply answer(struct slice method, struct slice path, struct slice body)
{
    struct slice name, action;
    if (slice_skip(&path, SLICE(ROUTE_SANDBOXES "/"))) {
        slice_cut(path, '/', &name, &action);
        CLEANUP(string_free) char *text = slice_to_string(name);
        return answer_about(text, method, action);
    }
    if (slice_is(path, ROUTE_SANDBOXES) && slice_is(method, "GET"))
        return list();
    if (!slice_is(method, "POST"))
        return refuse_route(METHOD_NOT_ALLOWED);
    if (slice_is(path, ROUTE_SANDBOXES))
        return create(body);

    bool halted = slice_is(path, ROUTE_PAUSE_ALL);
    if (!halted && !slice_is(path, ROUTE_RESUME_ALL))
        return refuse_route(OUTCOME_MISSING);
    enum outcome outcome = registrar_halt(&invocation, halted);
    return outcome == OUTCOME_DONE ? (struct reply){outcome, json_pack("{sb}", "paused", halted)}
                                   : refusal(outcome);
}

static void take_request(struct cursor *request)
{
    invocation.actor = (uid_t)cursor_number(request, 4);
    invocation.error.message[0] = '\0';
    struct slice method = cursor_take(request), path = cursor_take(request);
    struct reply reply = answer(method, path, request->rest);

    SECRET_BUFFER(message);
    char *text = allocated(json_dumps(reply.body, JSON_COMPACT));
    wire_put_number(&message, reply.status, 2);
    buffer_add_string(&message, text);
    channel_send(&keeper, CLERK_REPLY, buffer_slice(&message));
    json_decref(reply.body);
    free(text);
}

/* One at a time, so that each reply leaves before the next request is begun. */
static void on_keeper(struct task *task)
{
    struct message message;
    if (!channel_receive(&keeper, &message)) {
        if (keeper.broken)
            loop_stop();
        return;
    }
    struct cursor body = {message.body, false};
    if (message.type == CLERK_HOME) {
        cursor_copy(&body, &invocation.home.keyring, sizeof invocation.home.keyring);
        invocation.home.directory = slice_to_string(body.rest);
    } else {
        take_request(&body);
    }
    task_post(task);
}

int clerk_main(void)
{
    static struct task task = {.run = on_keeper};
    struct stat status;
    if (fstat(WORKER_CHANNEL_FD, &status) != 0 || !S_ISSOCK(status.st_mode) ||
        !loop_open(&invocation.error)) {
        report("only `eclusa serve` starts a clerk");
        return STATUS_FAILED;
    }
    json_wipe_when_freed();
    locked_pin(&invocation.home.keyring, sizeof invocation.home.keyring);
    channel_open(&keeper, WORKER_CHANNEL_FD, false, &task);
    loop_run();
    home_close(&invocation.home);
    return STATUS_YES;
}
