/* Answers on the admin socket: one request for each connection, and only to our own user. */
#include "proxy/http/http1.h"
#include "proxy/keeper/approvals.h"
#include "proxy/keeper/instance.h"
#include "proxy/keeper/state.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define REQUEST_TIME (10 * SECOND)
#define BODY_SIZE_MAX MIB
#define ACCEPT_PAUSE 50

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

static int socket_fd = -1;
static char *socket_path;
static struct watch accept_watch;
static struct timer accept_timer;
static LIST_HEAD(, call) calls;

static enum call_state respond_text(struct call *call, unsigned status, struct slice json)
{
    CLEANUP(string_free) char *line = string_format("%.*s\n", SLICE_ARGS(json));
    CLEANUP(head_free_at) struct head *head = head_new(2, NULL);
    head->status = status;
    head->phrase = status < 300 ? SLICE("OK") : SLICE("Error");
    head_add(head,
             (struct field){.name = SLICE("Content-Type"), .value = SLICE("application/json")});
    call->http1.last = true;
    stream_reply(&call->http1.stream, head, slice_of(line));
    return CALL_ENDED;
}

static enum call_state respond(struct call *call, unsigned status, json_t *object)
{
    CLEANUP(json_decref_at) json_t *owned = allocated(object);
    CLEANUP(string_free) char *text = allocated(json_dumps(owned, JSON_COMPACT));
    return respond_text(call, status, slice_of(text));
}

static enum call_state respond_error(struct call *call, unsigned status, const char *code,
                                     const char *message)
{
    return respond(call, status,
                   json_pack("{ssso}", "error", code, "message", json_printable(message)));
}

/* The reply waits until every worker has what has been broadcast. */
static enum call_state sync_workers(struct call *call)
{
    call->ticket = crew_sync();
    call->awaits_sources = !sources_are_settled();
    return CALL_SYNCING;
}

static enum call_state get_status(struct call *call)
{
    return respond(call, 200, status_describe());
}

static enum call_state post_alert_test(struct call *call)
{
    alerts_test();
    return get_status(call);
}

static enum call_state post_reload(struct call *call)
{
    call->reload.actor = call->actor;
    call->reload.wants_diff =
        !call->reload.revision; /* an editing command has both policies itself */
    reload_start(&call->reload);
    return CALL_RELOADING;
}

static bool read_digest(const char *text, struct digest *digest)
{
    return snprintf(digest->text, sizeof digest->text, "%s", text) < (int)sizeof digest->text;
}

static enum call_state post_policy_edited(struct call *call)
{
    struct revision *revision = &call->revision;
    const char *before = "", *after;
    if (json_unpack(call->arguments, "{ss s?s ss}", "file", &revision->file, "before", &before,
                    "after", &after) != 0 ||
        !read_digest(before, &revision->before) || !read_digest(after, &revision->after))
        return respond_error(call, 400, "bad_request", "the body needs \"file\" and \"after\"");
    call->reload.revision = revision;
    return post_reload(call);
}

static enum call_state post_reload_secrets(struct call *call)
{
    struct error error;
    if (!rules_reload_secrets(call->actor, &error))
        return respond_error(call, 500, "store_unreadable", error.message);
    return sync_workers(call);
}

static enum call_state post_reload_registry(struct call *call)
{
    const char *name = json_string_value(json_object_get(call->arguments, "name"));
    const char *action = json_string_value(json_object_get(call->arguments, "action"));
    struct error error;
    if (action && auditor_is_elsewhere())
        auditor_add_admin(
            (struct admin_record){.action = action, .actor = call->actor, .sandbox = name});
    if (!residents_reload(name, &error))
        return respond_error(call, 500, "sandbox_not_served", error.message);

    const struct sandbox *sandbox = name && !keeper.settings->run ? resident_sandbox(name) : NULL;
    uint32_t profile;
    if (sandbox)
        call->outcome = json_pack(
            "{s{sb so*}}", "sandbox", "has_profile",
            policy_find_profile(keeper.policy, slice_of(sandbox->profile), &profile), "trouble",
            resident_trouble(name) ? json_printable(resident_trouble(name)) : NULL);
    return sync_workers(call);
}

static enum call_state post_reload_ca(struct call *call)
{
    struct admin_record record = {.actor = call->actor};
    struct error error;
    if (auditor_is_elsewhere() &&
        json_unpack(call->arguments, "{ss ss}", "action", &record.action, "ca", &record.ca) == 0)
        auditor_add_admin(record);
    if (!signer_reload(call->actor, &error))
        return respond_error(call, 500, "ca_unreadable", error.message);
    return sync_workers(call);
}

/* A run's sandbox has no file, so it is changed here. */
static enum call_state post_run(struct call *call)
{
    const char *name, *action;
    if (json_unpack(call->arguments, "{ss ss}", "name", &name, "action", &action) != 0)
        return respond_error(call, 400, "bad_request", "the body needs \"name\" and \"action\"");

    bool resumes = strcmp(action, "resume") == 0, removes = strcmp(action, "rm") == 0;
    if (!resumes && !removes && strcmp(action, "pause") != 0)
        return respond_error(call, 400, "bad_request", "the action is pause, resume or rm");
    if (!keeper.settings->run || !resident_sandbox(name)) {
        call->outcome = json_pack("{sb}", "unaffected", true);
        return sync_workers(call);
    }

    CLEANUP(string_free) char *recorded = string_format("sandbox_%s", action);
    resident_set_paused(name, !resumes);
    auditor_add_admin(
        (struct admin_record){.action = recorded, .actor = call->actor, .sandbox = name});
    call->ends_run = removes;
    return sync_workers(call);
}

static enum call_state route_approvals(struct call *call, struct slice method, struct slice path)
{
    unsigned status =
        approvals_route(call->actor, method, path, buffer_slice(&call->body), &call->outcome);
    return status == 200 && slice_is(method, "POST") ? sync_workers(call)
                                                     : respond(call, status, TAKE(call->outcome));
}

static enum call_state get_page(struct call *call, bool (*describe)(struct slice, struct buffer *))
{
    struct slice after = target_query(call->request->url.target);
    SCOPED_BUFFER(page);
    slice_skip(&after, SLICE("?"));
    if (after.length && !slice_skip(&after, SLICE("after=")))
        return respond_error(call, 400, "bad_request", "the only query here is after=");
    return describe(after, &page)
               ? respond_text(call, 200, buffer_slice(&page))
               : respond_error(call, 404, "not_found", "after= names nothing; start without it");
}

static enum call_state get_feed(struct call *call)
{
    return get_page(call, feed_describe);
}

static enum call_state get_usage(struct call *call)
{
    return get_page(call, roster_describe);
}

static bool is_for_clerk(struct slice path)
{
    return slice_is(path, ROUTE_SANDBOXES) || slice_starts_with(path, SLICE(ROUTE_SANDBOXES "/")) ||
           slice_is(path, ROUTE_PAUSE_ALL) || slice_is(path, ROUTE_RESUME_ALL);
}

static enum call_state route(struct call *call, const struct head *request)
{
    static const struct {
        const char *method, *path;
        enum call_state (*handle)(struct call *);
    } routes[] = {
        {"GET", ROUTE_STATUS, get_status},
        {"POST", ROUTE_RELOAD, post_reload},
        {"POST", ROUTE_POLICY_EDITED, post_policy_edited},
        {"POST", ROUTE_RELOAD_SECRETS, post_reload_secrets},
        {"POST", ROUTE_RELOAD_REGISTRY, post_reload_registry},
        {"POST", ROUTE_RELOAD_CA, post_reload_ca},
        {"POST", ROUTE_ALERT_TEST, post_alert_test},
        {"POST", ROUTE_RUN, post_run},
        {"GET", ROUTE_FEED, get_feed},
        {"GET", ROUTE_USAGE, get_usage},
    };
    struct slice path = target_path(request->url.target);
    if (slice_starts_with(path, SLICE(ROUTE_APPROVALS)))
        return route_approvals(call, request->method, path);
    if (is_for_clerk(path)) {
        call->errand.task = &call->task;
        errand_start(&call->errand, call->actor, request->method, path, buffer_slice(&call->body));
        return CALL_DELEGATED;
    }

    call->arguments = json_loads(buffer_string(&call->body), JSON_REJECT_DUPLICATES, NULL);
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (!slice_is(path, routes[i].path))
            continue;
        if (!slice_is(request->method, routes[i].method))
            return respond_error(call, 405, "method_not_allowed",
                                 "this route takes another method");
        return routes[i].handle(call);
    }
    return respond_error(call, 404, "not_found", "there is no such route");
}

static void take_actor(struct call *call, const struct head *head)
{
    uint64_t uid;
    for (size_t i = 0; i < head->count; i++)
        if (slice_is_nocase(head->fields[i].name, ACTOR_FIELD) &&
            slice_to_number(head->fields[i].value, UINT32_MAX, &uid))
            call->actor = (uid_t)uid;
}

static enum call_state read_request(struct call *call)
{
    for (;;) {
        struct part part = stream_receive(&call->http1.stream);
        switch (part.kind) {
        case PART_HEAD:
            call->request = part.head;
            take_actor(call, part.head);
            break;
        case PART_DATA:
            buffer_add(&call->body, part.data);
            if (buffer_length(&call->body) > BODY_SIZE_MAX)
                return respond_error(call, 413, "bad_request", "the body is over 1 MiB long");
            break;
        case PART_END:
            head_free(part.head);
            return route(call, call->request);
        case PART_MALFORMED:
            return respond_error(call, part.status, "bad_request", part.fault);
        default:
            return part.kind == PART_NONE && !timer_is_due(&call->timer) ? CALL_READING
                                                                         : CALL_ENDED;
        }
    }
}

static enum call_state await_reload(struct call *call)
{
    if (call->reload.result == RELOAD_PENDING)
        return CALL_RELOADING;
    if (call->reload.result == RELOAD_FAILED)
        return respond_error(call, 422, "reload_failed", call->reload.failure.message);
    if (call->reload.result == RELOAD_UNAFFECTED)
        call->outcome = json_pack("{sb}", "unaffected", true);
    if (call->reload.diff)
        call->outcome = json_pack("{so}", "diff", TAKE(call->reload.diff));
    return sync_workers(call);
}

static enum call_state await_sync(struct call *call)
{
    if (!crew_is_synced(call->ticket))
        return CALL_SYNCING;
    if (call->awaits_sources) {
        if (!sources_are_settled())
            return CALL_SYNCING;
        call->awaits_sources = false;
        call->ticket = crew_sync(); /* for the values that they gave */
        return await_sync(call);
    }
    json_t *status = allocated(status_describe());
    if (call->outcome)
        json_object_update(status, call->outcome);
    if (call->ends_run)
        keeper_stop(call->actor);
    return respond(call, 200, status);
}

static enum call_state await_clerk(struct call *call)
{
    const struct errand *errand = &call->errand;
    return errand->status ? respond_text(call, errand->status, buffer_slice(&errand->reply))
                          : CALL_DELEGATED;
}

static void advance(struct task *task)
{
    static enum call_state (*const steps[CALL_ENDED])(struct call *) = {
        [CALL_READING] = read_request,
        [CALL_RELOADING] = await_reload,
        [CALL_SYNCING] = await_sync,
        [CALL_DELEGATED] = await_clerk,
    };
    struct call *call = CONTAINER_OF(task, struct call, task);
    while (call->state != CALL_ENDED) {
        enum call_state next = steps[call->state](call);
        if (next == call->state)
            return;
        call->state = next;
    }
    http1_close(&call->http1);
    LIST_REMOVE(call, link);
    timer_stop(&call->timer);
    task_cancel(&call->task);
    head_free(call->request);
    buffer_free(&call->body);
    buffer_free(&call->errand.reply);
    json_decref(call->arguments);
    json_decref(call->outcome);
    free(call);
}

/* While a call cannot be taken the socket stays readable, and watching it would be spinning. */
static int accept_or_pause(void)
{
    int fd = accept4(socket_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool is_short = fd < 0 && errno != EAGAIN && errno != ECONNABORTED;
    if (is_short && accept_watch.enabled)
        report("commands wait, as the admin socket cannot take them: %s", strerror(errno));
    if (is_short)
        timer_set_in(&accept_timer, ACCEPT_PAUSE);
    watch_enable(&accept_watch, !is_short);
    return fd;
}

static void accept_call(struct task *task)
{
    (void)task;
    struct ucred peer;
    socklen_t size = sizeof peer;
    CLEANUP(descriptor_close) int fd = accept_or_pause();
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
        (peer.uid != geteuid() && peer.uid != 0))
        return;

    struct call *call = allocate(sizeof *call);
    call->actor = peer.uid;
    call->body.secret = true;
    call->task.run = advance;
    timer_init(&call->timer, &call->task);
    timer_set_in(&call->timer, REQUEST_TIME);
    http1_start(&call->http1, connection_new(descriptor_take(&fd), &call->task), PEER_CLIENT);
    LIST_INSERT_HEAD(&calls, call, link);
}

bool admin_open(struct error *error)
{
    static struct task task = {.run = accept_call};
    socket_fd = instance_listen(keeper.home, keeper.settings->run != NULL, &socket_path, error);
    if (socket_fd < 0)
        return false;
    timer_init(&accept_timer, &task);
    watch_init(&accept_watch, socket_fd, EV_READ, &task);
    watch_enable(&accept_watch, true);
    return true;
}

void admin_wake(void)
{
    struct call *call;
    LIST_FOREACH(call, &calls, link)
        task_post(&call->task);
}

void admin_close(void)
{
    if (socket_path)
        unlink(socket_path);
    string_free(&socket_path);
    watch_enable(&accept_watch, false);
    descriptor_close(&socket_fd);
}
